"""Pretrain ELMo on your own text, turn sentences into contextual word vectors, and fit tasks on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from elmo_cli.api import Elmo, Task
from elmo_cli.errors import ElmoError
from elmo_cli.version import __version__ as __version__

if TYPE_CHECKING:
    from elmo_cli.adapters.flair import ElmoFlairEmbeddings as ElmoFlairEmbeddings
    from elmo_cli.adapters.pytorch import ElmoEmbedding
    from elmo_cli.adapters.scikit_learn import ElmoTransformer as ElmoTransformer
    from elmo_cli.compat import ElmoEmbedder, batch_to_ids
    from elmo_cli.model.mix import ScalarMix

__all__ = ["Elmo", "ElmoEmbedder", "ElmoEmbedding", "ElmoError", "ScalarMix", "Task", "batch_to_ids"]

_HOMES = {
    "ElmoEmbedding": "adapters.pytorch",
    "ScalarMix": "model.mix",
    "ElmoEmbedder": "compat",
    "batch_to_ids": "compat",
    "ElmoTransformer": "adapters.scikit_learn",  # these two need an extra, so `import *` leaves them out
    "ElmoFlairEmbeddings": "adapters.flair",
}


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, so that `elmo --help` is instant."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
