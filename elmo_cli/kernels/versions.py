"""Whether a weight has changed, for caches of what is computed from weights."""

from collections.abc import Hashable

from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook
from torch.utils.weak import WeakIdKeyDictionary

_STEPS = WeakIdKeyDictionary()  # for each weight that was asked about, the optimizer steps taken since


def version(weight: Tensor) -> Hashable:
    """A value that changes when the weight is moved or changed in place."""
    return 0 if weight.is_inference() else weight._version, weight.data_ptr(), _STEPS.setdefault(weight, 0)


def _count_step(optimizer: Optimizer, *_: object) -> None:
    """torch's fused optimizers change a weight without raising its `_version`."""
    for group in optimizer.param_groups:
        for weight in group["params"]:
            if weight in _STEPS:
                _STEPS[weight] += 1


register_optimizer_step_post_hook(_count_step)
