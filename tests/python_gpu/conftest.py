"""These tests have a process to themselves, as the emulator stands in for CUDA in all of it."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import opdock

sys.path.append(str(Path(__file__).parents[1] / "python"))
opdock.load_plugin(os.environ["OPDOCK_EMULATOR"])

CPU, CUDA = 1, 2


def relabelled(capsule, kind):
    """The emulator's memory is the CPU's, so only the label in a DLTensor tells them apart."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(address + 8).value = kind
    return capsule


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_cuda_tensors():
    """In this context PyTorch's tensors say that they are on a GPU, and move to the emulator."""
    torch = pytest.importorskip("torch", minversion="2.14")
    to_numpy, from_capsule = torch.Tensor.numpy, torch.from_dlpack
    resident, streams = {}, [-1]

    def from_dlpack(array):
        tensor = from_capsule(relabelled(array.__dlpack__(stream=streams[-1]), CPU))
        resident[tensor.data_ptr()] = array
        return tensor

    def export(tensor, stream):
        streams.append(stream)
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in resident and storage.nbytes() > 0:
            whole = to_numpy(torch.empty(0, dtype=torch.uint8).set_(storage))
            storage._swap_data_ptr_(from_dlpack(upload(whole)).untyped_storage())
        return relabelled(torch.utils.dlpack.to_dlpack(tensor), CUDA)

    def only_counters(tensor):
        assert tensor.dim() == 0, "a tensor on a GPU is no NumPy array"
        return to_numpy(tensor)

    @contextlib.contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.Tensor, "is_cuda", True, raising=False)
            patch.setattr(torch.Tensor, "get_device", lambda _: 0)
            patch.setattr(torch.Tensor, "numpy", only_counters)
            patch.setattr(torch.Tensor, "__dlpack__", export)
            patch.setattr(torch, "from_dlpack", from_dlpack)
            patch.setattr(torch.cuda, "device", contextlib.nullcontext)
            yield

    return context


class Nothing:
    """An empty array on the GPU, which brings a call's results there."""

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream):
        return relabelled(np.empty(0, np.uint8).__dlpack__(), CUDA)


def upload(array):
    net = opdock.Net()
    net.add("Copy", ["x"], ["y"])
    net.add("Copy", ["nothing"], ["none"])
    session = opdock.Session(net, outputs=["y", "none"])
    return session.run({"x": array, "nothing": Nothing()})["y"]
