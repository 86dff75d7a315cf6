"""Install torch into this interpreter's environment, without CUDA's libraries where there is no GPU."""

import importlib.util
import shutil
import subprocess
import sys

VERSION = "2.13.0"  # the release that the tests and benchmarks run on


def run(*arguments: str, quietly: bool = False) -> bool:
    return subprocess.run([sys.executable, "-m", *arguments, "--quiet"], capture_output=quietly).returncode == 0


def install() -> bool:
    if importlib.util.find_spec("torch"):
        return True
    print("Installing torch ...", flush=True)
    if sys.platform != "linux" or shutil.which("nvidia-smi"):  # only Linux's default build brings CUDA
        return run("pip", "install", "torch")
    # Wherever pip already looks comes first, so that a mirror or a folder of wheels is enough.
    if run("pip", "install", f"torch=={VERSION}+cpu", quietly=True):
        return True
    # uv knows where PyTorch publishes its CPU builds.
    return run("pip", "install", "uv") and run(
        "uv", "pip", "install", "--python", sys.executable, "--torch-backend", "cpu", "torch"
    )


if not install():
    sys.exit(f"torch could not be installed. Install it with {sys.executable} -m pip, then run make again.")
