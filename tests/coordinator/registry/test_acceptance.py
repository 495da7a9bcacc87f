"""The check of a tensor file: finite float32, with no room in which text could hide."""

import json

import numpy as np
import pytest
import safetensors.numpy

from coordinator.registry import acceptance

TENSOR = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
HEADER = json.dumps({"t": TENSOR})


def tensor_file(header=HEADER, values=bytes(8)):
    return len(header).to_bytes(8, "little") + header.encode() + values


@pytest.fixture
def fault_of(tmp_path):
    def check(content, parent=None):
        (tmp_path / "child").write_bytes(content)
        (tmp_path / "parent").write_bytes(parent or content)
        return acceptance.tensor_fault(tmp_path / "child", tmp_path / "parent")

    return check


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not safetensors"),
        (tensor_file(values=bytes(8) + b"text"), "not safetensors"),
        (tensor_file(values=bytes(4)), "not safetensors"),
        (tensor_file(HEADER.replace("[0, 8]", "[4, 12]"), bytes(12)), "not safetensors"),
        (tensor_file(HEADER.replace("F32", "I32")), "not safetensors of float32"),
        (tensor_file(HEADER + " " * 2**20), "not safetensors"),
        (tensor_file(HEADER + " \t \t"), "parent's"),
        (tensor_file(HEADER.replace(" ", "\t")), "parent's"),
        (tensor_file(json.dumps({"t": TENSOR | {"note": "text"}})), "parent's"),
        (tensor_file(json.dumps({"t": TENSOR, "__metadata__": {"a": "text"}})), "parent's"),
        (tensor_file(json.dumps({"text": TENSOR})), "parent's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_laid_out_as_its_parent_is_refused(fault_of, content, cause):
    assert fault_of(tensor_file()) is None
    assert cause in fault_of(content, parent=tensor_file())


@pytest.mark.parametrize("shape", [(), (0, 3), (11,), (5, 2), (2, 9), (2, 3, 5)])
def test_every_value_is_checked_however_a_tensor_is_sliced(fault_of, monkeypatch, shape):
    monkeypatch.setattr(acceptance, "_VALUES_AT_ONCE", 4)
    assert fault_of(safetensors.numpy.save({"t": np.zeros(shape, np.float32)})) is None
    for index in np.ndindex(shape):
        values = np.zeros(shape, np.float32)
        values[index] = np.inf
        assert "not finite" in fault_of(safetensors.numpy.save({"t": values}))
