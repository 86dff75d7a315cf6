"""What a run's summary records of the machine and the software, so that the run can be cited and repeated."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from elmo_cli.version import __version__

_LIBRARIES = ("torch", "llvmlite", "numpy", "scipy", "sentencepiece", "regex")  # those that decide a result


def cpu_name() -> str:
    """With LLVM's name for its generation, such as `znver3`: a virtual machine gives several of those one name."""
    name = platform.machine()
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(errors="replace")):
            name = match[1].strip()
    with suppress(ImportError, OSError):
        from llvmlite.binding import get_host_cpu_name

        name += f" ({get_host_cpu_name()})"
    return name


def environment(device: str, threads: int) -> dict[str, Any]:
    """A summary may be shared, so this names no host, user or path."""
    versions = {"elmo": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"cpu": cpu_name(), "threads": threads, "device": device, "system": platform.system(), "versions": versions}
