"""CUDA graphs: a loop of small kernels is recorded once, and then launched as one."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Each graph keeps its memory, so later shapes run unrecorded. Scoring stops sooner, to leave room for training.
_MAX_GRAPHS, _MAX_FOR_SCORING = 12, 4


class _Graph(NamedTuple):
    graph: Any
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


_GRAPHS: dict[Hashable, _Graph] = {}
_SEEN = Counter[Hashable]()
_LOCK = threading.Lock()


def record_graph(function: Callable[..., Sequence[Tensor]], plan: Hashable, tensors: Sequence[Tensor]) -> _Graph:
    inputs, graph, stream = [tensor.clone() for tensor in tensors], torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(plan, *inputs)  # whatever is compiled or set up on first use must not be recorded
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = function(plan, *inputs)
    return _Graph(graph, inputs, outputs)


def forget() -> None:
    with _LOCK:
        _GRAPHS.clear()
        _SEEN.clear()


def run(
    function: Callable[..., Sequence[Tensor]],
    plan: Hashable,
    tensors: Sequence[Tensor],
    record: bool,
    training: bool = True,
) -> Sequence[Tensor]:
    """`function(plan, *tensors)`, which must leave `tensors` as they are and never wait for the GPU.

    If `record`, shapes that come a second time get a graph. Inputs are copied into its own buffers and outputs out of
    them, so layers of one shape can share it.
    """
    if not tensors[0].is_cuda:
        return function(plan, *tensors)
    key = function, plan, tensors[0].device, tuple((tensor.shape, tensor.dtype) for tensor in tensors)
    with torch.cuda.device(tensors[0].device), _LOCK:
        if record and key not in _GRAPHS and len(_GRAPHS) < (_MAX_GRAPHS if training else _MAX_FOR_SCORING):
            if len(_SEEN) > 1000:
                _SEEN.clear()
            _SEEN[key] += 1
            if _SEEN[key] > 1:
                # Buffers that were made in inference mode could not be filled outside it.
                with torch.inference_mode(False), torch.no_grad():
                    _GRAPHS[key] = record_graph(function, plan, tensors)
        if key not in _GRAPHS:
            return function(plan, *tensors)
        graph, inputs, outputs = _GRAPHS[key]
        for buffer, tensor in zip(inputs, tensors, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return [output.clone() for output in outputs]
