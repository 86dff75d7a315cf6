"""A model's card: the README.md that the Hub shows, and that tells anyone who gets the folder what it is."""

import re
from collections.abc import Mapping
from typing import Any

from elmo_cli.config import Architecture
from elmo_cli.errors import counted
from elmo_cli.model.language_model import token_encoder_of
from elmo_cli.version import __version__

CARD = "README.md"

_MEMORY = " Its vocabulary holds words\nof that text, and it may be able to repeat passages."
_TEMPLATE = """\
---
library_name: elmo-cli
pipeline_tag: feature-extraction
tags:
- elmo
---

# An ELMo model

A forward and a backward LSTM language model, whose states are contextual word vectors. {origin}

| | |
| --- | --- |
{rows}

## Use

`MODEL` is this folder, or `hf://owner/name` once it is on the Hub.

```sh
elmo embed MODEL sentences.txt --out vectors.npy
elmo fit MODEL train.conll --task tag --out tagger
```

## Limits

The vectors suit text like that which the model was trained on, and carry that text's biases.{memory}

## Language, source and licence

Whoever shares this model should state them here, for the model and for its text.
"""


def _code(name: str) -> str:
    """A name as a Markdown code span that is safe inside a table."""
    name = re.sub(r"\s", " ", name.encode(errors="replace").decode()).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {name} {fence}"


def card(shape: Architecture, unit: str, summary: Mapping[str, Any]) -> str:
    """`summary` is the training run's summary.json, or empty."""
    encoder = token_encoder_of(shape)
    facts = {
        "a word's vectors": f"{shape.layers + 1} of {2 * shape.width} numbers",
        "each direction": f"{counted(shape.layers, 'layer')} of {shape.cells} cells",
        "reads": encoder.description(unit),
        "parameters": f"{shape.parameters:,}",
    }
    if corpus := summary.get("corpus"):
        names = ", ".join(map(_code, corpus["sources"][:10]))
        if len(corpus["sources"]) > 10:
            names += " and more"
        facts["text"] = f"{counted(corpus['words'], 'word')}, from {names}"
        if corpus.get("sha256"):
            facts["SHA-256 of its files"] = f"`{corpus['sha256']}`"
    if summary.get("adapted_from"):
        facts["adapted from"] = f"{_code(summary['adapted_from'])}, whose licence still applies"
    if summary:
        steps = counted(summary["steps"], "step")
        facts["training"] = f"{steps}, {summary['epochs']:.2f} epochs, {summary['seconds'] / 60:.1f} minutes"
    if summary.get("valid_perplexity"):
        facts["validation perplexity per word"] = (
            f"{summary['valid_perplexity']:,.6g}, over {summary['valid_tokens']:,} tokens"
        )
    if versions := summary.get("versions"):
        device = "" if summary["device"] == "cpu" else f", and {summary['device']}"
        facts["machine"] = f"{counted(summary['threads'], 'thread')} of {_code(summary['cpu'])}{device}"
        facts["software"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    rows = "\n".join(f"| {key} | {value} |" for key, value in facts.items())
    memory = _MEMORY if encoder.has_softmax else ""
    return _TEMPLATE.format(memory=memory, origin=f"It was {encoder.origin} with elmo {__version__}.", rows=rows)
