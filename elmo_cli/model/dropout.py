"""Dropout that draws from a generator of the caller's, so that threads cannot change a run."""

import numpy as np
import torch
from torch import Tensor


def drop_units(x: Tensor, share: float, random: np.random.Generator) -> Tensor:
    """One random byte a unit: several times cheaper than torch's dropout, and free of its global state."""
    threshold = round(share * 256)
    if not threshold:
        return x
    draws = random.bit_generator.random_raw(-(-x.numel() // 8)).view(np.uint8)[: x.numel()]
    mask = (draws >= threshold) * np.float32(256 / (256 - threshold))
    return x * torch.from_numpy(mask).view(x.shape).to(x.device)
