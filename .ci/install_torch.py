"""Install torch into this interpreter's environment, without CUDA's libraries where there is no GPU."""

import importlib.util
import shutil
import subprocess
import sys

VERSION = "2.13.0"  # the release that the tests and benchmarks run on
CPU_BUILDS = "https://download.pytorch.org/whl/cpu"


def pip(*arguments: str, quietly: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    return subprocess.run(command, capture_output=quietly, check=False).returncode == 0


def install() -> bool:
    if importlib.util.find_spec("torch"):
        return True
    print("Installing torch ...", flush=True)
    if sys.platform != "linux" or shutil.which("nvidia-smi"):  # only Linux's default build brings CUDA
        return pip("torch")
    # Wherever pip already looks comes first, so that a mirror or a folder of wheels is enough.
    return pip(f"torch=={VERSION}+cpu", quietly=True) or pip("torch", "--index-url", CPU_BUILDS)


if not install():
    sys.exit(f"torch could not be installed. Install it with {sys.executable} -m pip, then run make again.")
