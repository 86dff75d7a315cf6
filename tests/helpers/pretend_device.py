"""A GPU for machines that have none: the CPU computes, and what a real device would refuse is an error.

It cannot see inside autograd's backward pass, and knows nothing of streams or of a device's own arithmetic.
"""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "grad"}  # these take tensors from both sides


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, list | tuple) else []


def memory_of(tensor):
    """What a tensor shares with its views."""
    return tensor if tensor.is_sparse else tensor.untyped_storage()


def is_there(tensor):
    return hasattr(memory_of(tensor), "is_on_device")


class Generator(torch.Generator):
    def __new__(cls, _device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.is_on_device = str(device) != "cpu"


class PretendDevice(TorchFunctionMode):
    """Jobs for other threads run at once in this one, but count as running until their result is asked for."""

    def __init__(self, kind, monkeypatch, gigabytes=16):
        self.kind, self.calls = kind, 0
        self._pools, self._running = [None], {}  # whose job is being run; the pool of each job that used the device
        self._properties = {"device": torch.device(kind, 0), f"is_{kind}": True, "is_cpu": False}
        autocast = torch.autocast
        for name, value in {
            "torch.Generator": Generator,
            "torch.autocast": lambda _kind, *rest, **options: autocast("cpu", *rest, **options),
            "torch.backends.mps.is_available": lambda: kind == "mps",
            "torch.cuda.device_count": lambda: int(kind == "cuda"),
            "torch.cuda.current_device": lambda: 0,
            "torch.cuda.device": contextlib.nullcontext,
            "torch.cuda.get_device_capability": lambda _device: (8, 0),
            "torch.cuda.get_device_properties": lambda _device: SimpleNamespace(total_memory=gigabytes * 10**9),
        }.items():
            monkeypatch.setattr(name, value)
        monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *call, **options: self._submit(*call, **options))

    def _submit(self, pool, function, *arguments, **options):
        job, calls = Future(), self.calls
        self._pools.append(pool)
        try:
            with torch.enable_grad():  # as in a new thread
                job.set_result(function(*arguments, **options))
        finally:
            self._pools.pop()
        if self.calls > calls:
            self._running[job] = pool
        job.result = lambda _timeout=None: (self._running.pop(job, None), Future.result(job))[1]
        return job

    def _use(self):
        self.calls += 1
        if any(pool is not self._pools[-1] or pool._max_workers > 1 for pool in self._running.values()):
            raise RuntimeError("two threads use the device at once")

    def _placed(self, result):
        self._use()
        for tensor in tensors_in(result):
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise TypeError("MPS has no float64")
            if not tensor.is_meta:
                memory_of(tensor).is_on_device = True
        return result

    def _moved(self, tensor, *arguments, copy=False, **options):
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
        others = tensors_in(arguments)
        goes_there = is_there(others[0]) if others else device.type == self.kind if device else is_there(tensor)
        result = tensor.to(dtype or tensor.dtype, copy=copy or goes_there != is_there(tensor))
        return self._placed(result) if goes_there else result

    def __torch_function__(self, function, _types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        if name == "__get__" and (key := function.__self__.__name__) in self._properties and is_there(arguments[0]):
            return self._properties[key]
        if name in ("to", "cpu"):
            return self._moved(*arguments, *["cpu"] * (name == "cpu"), **options)
        tensors, named = tensors_in([arguments, list(options.values())]), options.get("device")
        goes_there = str(named).startswith(self.kind) if named else any(map(is_there, tensors))
        if not goes_there or name == "_parse_to":
            return function(*arguments, **options)
        if options.get("generator") and not getattr(options["generator"], "is_on_device", False):
            raise RuntimeError(f"{name} needs a generator on the device")
        if named:
            return self._placed(function(*arguments, **options | {"device": "cpu"}).clone())
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device cannot be a NumPy array")
        if name == "linalg_eigh" and tensors[0].dtype != torch.float64:
            raise RuntimeError("eigh in float32 may not converge on CUDA, and MPS has none")
        if name == "_fused_adamw_":
            for group in zip(*arguments[:4], strict=True):
                if len({tensor.squeeze().stride() for tensor in group}) > 1:
                    raise RuntimeError("the fused optimizer needs equal strides on a device")
        is_index = name in ("__getitem__", "__setitem__") and is_there(tensors[0])  # an index may be on the CPU
        if not (is_index or name in MAY_MIX or all(is_there(t) or not t.dim() or t.is_meta for t in tensors)):
            raise RuntimeError(f"{name} was given tensors on two devices")
        result = function(*arguments, **options)
        return result if name == "copy_" else self._placed(result)
