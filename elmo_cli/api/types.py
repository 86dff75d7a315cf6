"""The types of the API's arguments. `checked` enforces them, and the command line takes its choices from them."""

import io
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, Union, runtime_checkable

from elmo_cli.arguments import PathLike, Rule
from elmo_cli.documents.formats import INPUT_NAMES, OUTPUT_NAMES

if TYPE_CHECKING:
    import torch

BackendName = Literal["auto", "reference"]
Precision = Literal["auto", "fp32", "bf16", "int16", "int8"]
if TYPE_CHECKING:
    Format = str
    OutFormat = str
else:
    Format, OutFormat = Literal[INPUT_NAMES], Literal[OUTPUT_NAMES]
Tags = Literal["auto", "spans", "plain"]
Doubtful = Literal["auto", "keep", "skip"]
Split = Literal["whitespace", "unicode", "characters"]
EmbedSplit = Literal["auto", Split]
Context = Literal["document", "line"]
Pool = Literal["none", "mean", "max"]
Dtype = Literal["float32", "float16"]
Unit = Literal["piece", "word"]
Direction = Literal["forward", "backward"]
StartState = Literal["zero", "warm"]
TaskName = Literal["tag", "classify", "pair", "srl", "qa", "coref", "parse", "spans", "multilabel", "regress"]

Device = Annotated[Union[str, "torch.device"], Rule("a name such as 'cpu' or 'cuda:0', or a torch.device")]
LayerChoice = Annotated[str | int | Sequence[int | str], Rule("'all', 'top', 'average' or layer numbers")]
Column = Annotated[str | int, Rule("a column's name or number")]
Columns = Column | Sequence[Column] | None
Seed = Annotated[int, Rule("a whole number, 0 or more", lambda number: number >= 0)]
Minutes = Annotated[float, Rule("a number of minutes above 0", lambda number: 0 < number < 1e9)]
Corpus = Annotated[PathLike | Iterable[str | os.PathLike[str]], Rule("a path, or an iterable of paths or of strings")]
Data = Annotated[Iterable[Any], Rule("a list of inputs (for one, write [text])")]
Sentences = Annotated[Iterable[str | Sequence[str]] | Data, Rule("a list of sentences (for one string, write [text])")]
Examples = Annotated[PathLike | Data, Rule("a path, a list of paths or of dicts, a DataFrame or a Dataset")]
BinaryStream = Annotated[io.BufferedIOBase | io.RawIOBase, Rule("a file that is open for writing bytes")]


@runtime_checkable
class _Mixer(Protocol):
    def layers_of(self, model: Any) -> Any: ...


Mix = Annotated[_Mixer, Rule("a Task, such as Task.load(folder)")]
