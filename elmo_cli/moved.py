"""Keeps the import paths of earlier releases working after their modules have moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# An old module, and the modules that now hold its names, all without the leading `elmo_cli.`. A package that is gone
# needs no row of its own. A module that still exists is never looked up here.
MOVED: dict[str, list[str]] = {
    **{f"kernels.{name}": [f"kernels.cpu.{name}"] for name in ("cell", "chain", "fused", "jit")},
    **{f"kernels.{name}": [f"kernels.cpu.{name}"] for name in ("matmul", "softmax", "steps", "tile")},
    "kernels.gpu": ["kernels.cuda.loop"],
    "kernels.graphs": ["kernels.cuda.graphs"],
    "kernels.triton_cell": ["kernels.cuda.triton_cell"],
    "embed.module": ["adapters.pytorch"],
    "embed.tokens": ["model.token_encoder", "model.encoder"],
    "embed.api": ["api.elmo"],
    "tasks.api": ["api.task"],
    **{f"text.{name}": [f"tokens.{name}"] for name in ("corpus", "encoding", "shards", "spelling")},
    **{f"text.{name}": [f"tokens.{name}"] for name in ("tokenizer", "vocabulary", "words")},
    "text.read": ["documents.lines"],
    "text.running": ["documents.running"],
    "text.source": ["documents.source", "documents.files"],
    "tasks.spans": ["documents.tags"],
    "tasks.crf": ["kernels.crf"],
    "text.arrow": ["documents.formats.arrow"],
    "text.workbook": ["documents.formats.workbook"],
    "tasks.linker": ["tasks.coref.head"],
    "tasks.clusters": ["tasks.coref.score"],
}


class MovedModules:
    """An import finder and loader. It comes last in `sys.meta_path`, so it is asked only for what is not on disk."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        is_package = any(key.startswith(f"{old}.") for key in MOVED)
        if package != "elmo_cli" or not (is_package or old in MOVED):
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(f"elmo_cli.{new}") for new in MOVED.get(module.__name__.partition(".")[2], [])]
        if len(homes) == 1:  # the same object, so that setting a name on it has its effect
            sys.modules[module.__name__] = homes[0]
            return
        for home in reversed(homes):  # where two have a name, the first wins
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("__")})
