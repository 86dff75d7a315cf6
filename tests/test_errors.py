import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch

from elmo_cli.errors import is_out_of_memory, log, quietly
from elmo_cli.kernels.threads import thread_pool


def test_out_of_memory_is_known_by_type_whatever_the_message():
    assert is_out_of_memory(MemoryError()) and is_out_of_memory(torch.OutOfMemoryError("other words"))
    assert not is_out_of_memory(ValueError("the label 'out of memory' is unknown"))
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


def test_the_cpu_allocator_has_no_type_and_is_known_by_its_message():
    with pytest.raises(RuntimeError) as error:
        torch.empty(2**60, dtype=torch.uint8)  # more than any address space
    assert is_out_of_memory(error.value)


@pytest.mark.parametrize("message", ["MPS backend out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_other_allocators_are_known_by_their_messages(message):
    assert is_out_of_memory(RuntimeError(message))


def test_one_thread_being_quiet_leaves_the_others_their_warnings(caplog):
    with ThreadPoolExecutor(1) as other:
        with quietly():
            log.warning("hidden")
            other.submit(log.warning, "from another thread").result()
            other.submit((block := quietly()).__enter__).result()
        log.warning("while the other is quiet")
        other.submit(block.__exit__, None, None, None).result()  # the first to begin was not the last to end
    log.warning("afterwards")
    assert caplog.messages == ["from another thread", "while the other is quiet", "afterwards"]


@pytest.mark.parametrize(
    ("arguments", "call", "flags"),
    [
        ("train a.txt --out model", "Elmo.train", ["--batch-size", "--accumulate"]),
        ("fit model a.csv --task classify --out task", "Task.fit", ["--batch-size"]),
        ("sample model", "Elmo.load", []),
    ],
)
def test_the_advice_about_memory_names_only_the_commands_flags(elmo, monkeypatch, arguments, call, flags):
    monkeypatch.setattr(f"elmo_cli.{call}", lambda *_, **__: bytearray(2**60))
    result = elmo(*arguments.split())
    assert result.refused("Memory ran out") and re.findall(r"--[\w-]+", result.err) == flags


def test_a_quiet_threads_pool_is_quiet_too(caplog):
    for quiet, text in ((quietly, "a patient's name"), (nullcontext, "a warning")):
        with quiet(), thread_pool(1) as pool:
            pool.submit(log.warning, text).result()
    assert caplog.messages == ["a warning"]
