"""Text drawn from either language model: the work of `elmo sample`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elmo_cli.documents.reading.visible import clean
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, check_softmax
from elmo_cli.model.language_model import DIRECTIONS, LanguageModel
from elmo_cli.tokens.tokenizer import END, UNKNOWN


def _draw(
    model: LanguageModel, x: Tensor, limit: int, temperature: float, random: np.random.Generator, backend: Backend
) -> list[int]:
    """Sample the ids after the embedded tokens `x` (N, D), including END. Never <unk>, and never an empty line."""
    state, drawn = model.start_state(1), list[int]()
    while len(drawn) < limit and END not in drawn[-1:]:
        layers, state = model(x, state, [1] * len(x), backend)
        logits = (model.output_table @ layers[-1][-1] + model.output_bias).cpu().double().numpy()
        logits[[UNKNOWN] if len(x) > 1 or drawn else [UNKNOWN, END]] = -np.inf
        # Gumbel-max: the argmax of the noisy logits is a sample from their softmax.
        drawn.append(int(np.argmax(logits + temperature * random.gumbel(size=len(logits)))))
        x = model.tokens(torch.tensor(drawn[-1:], device=backend.device), backend)
    return drawn


@torch.no_grad()
def sample(
    model: Pretrained,
    backend: Backend,
    prompt: str,
    direction: str,
    count: int,
    limit: int,
    temperature: float,
    seed: int,
) -> list[dict[str, Any]]:
    """Lines that start with `prompt` or, backward, end with it. `ended` is false for one cut at `limit` tokens."""
    check_softmax(model)
    if not 0 <= temperature < math.inf:
        raise ElmoError(f"A temperature of {temperature} has no meaning. Give 0, for the likeliest text, or more.")
    try:
        prompt.encode()
    except UnicodeError:
        raise ElmoError("The prompt has bytes that are not text in this locale. Use a UTF-8 terminal.") from None
    words, tokenizer, lines = clean(prompt).split(), model.tokenizer, []
    lm, order = model.network.directions[DIRECTIONS.index(direction)], 1 if direction == "forward" else -1
    given = tokenizer.encode_text([words])[0][:-1].tolist()
    x = lm.token_encoder.embed_prompt(lm.token_weights, words[::order], given[::order], backend)
    for number in range(count):
        drawn = _draw(lm, x, limit, temperature, np.random.default_rng([seed, number]), backend)
        ids = [index for index in drawn if index != END]
        if tokenizer.unit == "word":  # the prompt's words may be outside the vocabulary
            text = " ".join([*words[::order], *(tokenizer.names[index] for index in ids)][::order])
        else:
            text = tokenizer.decode((given[::order] + ids)[::order])
        lines.append({"text": text, "ended": drawn[-1] == END})
    return lines
