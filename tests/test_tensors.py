"""Checksums of weights files."""

import struct
import zlib

import pytest
import safetensors
import torch

from elmo_cli.storage import Damaged
from elmo_cli.tensors import read_tensors, write_tensors

TENSORS = {"b": torch.tensor([[3.0, 5.0], [4.0, 6.0]]).T, "a": torch.tensor(2.0), "empty": torch.zeros(0, 3)}


@pytest.mark.parametrize("run", ["", '{"step": 7}'])
def test_the_checksum_is_the_crc32_of_the_run_and_the_values_by_name(tmp_path, run):
    write_tensors(path := tmp_path / "x", TENSORS, run)
    with safetensors.safe_open(path, "pt") as file:
        assert int(file.metadata()["crc32"], 16) == zlib.crc32(run.encode() + struct.pack("<5f", 2, 3, 4, 5, 6))
    tensors, found = read_tensors(path)
    torch.testing.assert_close(tensors, TENSORS, rtol=0, atol=0)
    assert found == run


@pytest.mark.parametrize("old", [struct.pack("<f", 2), struct.pack("<f", 6), b"step"])
def test_a_change_to_any_tensor_or_to_the_run_is_found(tmp_path, old):
    write_tensors(path := tmp_path / "x", TENSORS, '{"step": 7}')
    path.write_bytes(path.read_bytes().replace(old, b"1111"))
    with pytest.raises(Damaged, match="checksum"):
        read_tensors(path)
