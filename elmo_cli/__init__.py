"""Pretrain ELMo on your own text, and turn sentences into contextual word vectors."""

from typing import TYPE_CHECKING, Any

from elmo_cli.errors import ElmoError

if TYPE_CHECKING:
    from elmo_cli.embed.api import Elmo

__all__ = ["Elmo", "ElmoError"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, so that `elmo --help` is instant."""
    if name == "Elmo":
        from elmo_cli.embed.api import Elmo

        return Elmo
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
