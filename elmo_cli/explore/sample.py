"""Text drawn from either language model: the work of `elmo sample`."""

import math
from typing import Any

import numpy as np
import torch

from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, check_softmax
from elmo_cli.model.language_model import DIRECTIONS, LanguageModel
from elmo_cli.text.tokenizer import END, UNKNOWN


@torch.no_grad()
def _draw(
    model: LanguageModel,
    prompt: list[int],
    most: int,
    temperature: float,
    random: np.random.Generator,
    backend: Backend,
) -> list[int]:
    """Ids in reading order, up to and with END. The unknown word is never drawn, nor an empty line."""
    read, state, drawn = [END, *prompt], model.start_state(1), list[int]()
    while len(drawn) < most and END not in drawn[-1:]:
        x = model.tokens(torch.tensor(read, device=backend.device), backend)
        layers, state = model(x, state, [1] * len(read), backend)
        logits = (model.output_table @ layers[-1][-1] + model.output_bias).cpu().double().numpy()
        logits[[UNKNOWN] if prompt or drawn else [UNKNOWN, END]] = -np.inf
        # The largest of the logits with Gumbel noise is a draw from their softmax.
        drawn += (read := [int(np.argmax(logits + temperature * random.gumbel(size=len(logits))))])
    return drawn


def sample(
    model: Pretrained,
    backend: Backend,
    *,
    prompt: str = "",
    direction: str = "forward",
    count: int = 5,
    most_tokens: int = 80,
    temperature: float = 0.8,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Lines that start with `prompt`; or, read backward, that end with it. One cut at the limit has not `ended`."""
    check_softmax(model)
    if not 0 <= temperature < math.inf:
        raise ElmoError(f"A temperature of {temperature} has no meaning. Give 0, for the likeliest text, or more.")
    try:
        prompt.encode()
    except UnicodeError:
        raise ElmoError("The prompt has bytes that are not text in this locale. Use a UTF-8 terminal.") from None
    which, given = DIRECTIONS.index(direction), model.tokenizer.encode_text([prompt.split()])[0][:-1].tolist()
    if UNKNOWN in given:
        log.warning(f"{given.count(UNKNOWN)} of the prompt's words are not in the vocabulary, and are read as <unk>.")
    order, lines = slice(None, None, -1 if which else 1), []
    for number in range(count):
        random = np.random.default_rng([seed, number])
        drawn = _draw(model.network.directions[which], given[order], most_tokens, temperature, random, backend)
        ids = [index for index in given[order] + drawn if index != END][order]
        lines.append({"text": model.tokenizer.decode(ids), "ended": drawn[-1] == END})
    return lines
