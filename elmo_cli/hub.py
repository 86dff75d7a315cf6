"""Names on the Hugging Face Hub, which are written hf://owner/name. Nothing else makes elmo use the network."""

import functools
import re
from pathlib import Path

from elmo_cli import storage
from elmo_cli.errors import ElmoError

# The files to download, and those to leave out: a model's checkpoints and its training text.
_NEEDED, _NOT_NEEDED = ["*.json", "*.jsonl", "*.model", "*.safetensors"], ["checkpoints/*", "tokens/*"]


def name_in(path: Path) -> str | None:
    """The name after hf://, or None for a local path. `Path` collapses the two slashes into one."""
    return found[1] if (found := re.fullmatch(r"hf:/+(.*)", path.as_posix())) else None


def refusal(name: str, error: Exception) -> ElmoError:
    lines = [line for line in str(error).splitlines() if line.strip() and "Request ID" not in line]
    return ElmoError(
        f"hf://{name} could not be read from the Hub ({lines[0].strip() if lines else type(error).__name__}). "
        "Check its name and your connection; if it is private, log in with: hf auth login"
    )


def local(path: Path) -> Path:
    """A local folder as it is; or for hf://owner/name[@revision], a download in the Hub's cache."""
    return path if (name := name_in(path)) is None else _download(name)


@functools.cache
def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    try:
        for patterns in (["config.json", "task.json"], _NEEDED):  # manifests first: it may be another tool's model
            found = snapshot_download(
                repository, revision=revision or None, allow_patterns=patterns, ignore_patterns=_NOT_NEEDED
            )
            folder = Path(found)
            if not storage.kind_of(folder):
                break
    except Exception as error:  # the client's errors, and those of whichever HTTP library it uses, share no base
        raise refusal(name, error) from None
    if not storage.kind_of(folder):
        raise ElmoError(f"hf://{name} is not a model or a task that elmo wrote. Check the name.")
    return folder
