import pytest
import torch

from elmo_cli.errors import is_out_of_memory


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
