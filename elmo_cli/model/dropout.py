"""Dropout from the caller's generator, so that the order of threads cannot change a run."""

import numpy as np
import torch
from torch import Tensor


def drop_units(x: Tensor, rate: float, random: np.random.Generator) -> Tensor:
    """Draws one random byte per unit: several times cheaper than torch's dropout, and uses no global state."""
    threshold = round(rate * 256)
    if not threshold:
        return x
    if x.is_cuda:  # draw on the GPU, to save copying a mask
        generator = torch.Generator(x.device).manual_seed(int(random.integers(2**62)))
        kept = torch.randint(256, x.shape, generator=generator, device=x.device, dtype=torch.uint8) >= threshold
        return x * kept * (256 / (256 - threshold))
    draws = random.bit_generator.random_raw(-(-x.numel() // 8)).view(np.uint8)[: x.numel()]
    mask = (draws >= threshold) * np.float32(256 / (256 - threshold))
    return x * torch.from_numpy(mask).view(x.shape).to(x.device)
