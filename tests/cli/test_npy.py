from pathlib import Path

import numpy as np
import pytest

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4", "f8"]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("endian", ["<", ">"])
def test_every_form_that_numpy_writes(opdock, write_net, version, order, endian):
    arrays = {}
    for dtype in DTYPES:
        for shape in [(), (0,), (5,), (3, 0, 2), (2, 3), (2, 3, 4)]:
            values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
            values = values % 3 == 1 if dtype == "?" else values
            arrays[f"x{len(arrays)}"] = np.array(values, endian + dtype, order=order)
    feeds = []
    for name, array in arrays.items():
        with open(f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
        feeds += ["--input", f"{name}={name}.npy"]
    net = write_net(*[("Copy", [name], [f"{name}y"]) for name in arrays])
    opdock("run", "--net", net, *feeds, "--output-dir", "out")
    for name, array in arrays.items():
        result = np.load(f"out/{name}y.npy")
        assert (result.dtype, result.shape) == (array.dtype.newbyteorder("="), array.shape)
        assert np.array_equal(result, array)


def test_a_file_cut_anywhere_is_refused(opdock, write_net, x):
    net = write_net(("Relu", ["x"], ["y"]))
    whole = Path("x.npy").read_bytes()
    for size in [0, 3, 7, 9, 40, 127, 128, len(whole) - 1]:
        Path("x.npy").write_bytes(whole[:size])
        message = opdock.refuses("run", "--net", net, *x)
        assert ("x.npy: not a .npy" if size < 6 else "x.npy: the file is truncated") in message


def test_what_is_not_supported_is_named(opdock, write_net, x):
    net = write_net(("Relu", ["x"], ["y"]))
    for array, cause in [
        (np.zeros(2, np.complex64), "'<c8' is not supported"),
        (np.array(["text"]), "'<U4' is not supported"),
        (np.zeros(2, [("a", "f4")]), "records"),
        (np.zeros((1,) * 17, np.float32), "rank 17"),
    ]:
        np.save("x.npy", array)
        assert cause in opdock.refuses("run", "--net", net, *x)


def test_a_header_that_claims_terabytes_is_refused(opdock, write_net, x):
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "truncated" in opdock.refuses("run", "--net", write_net(("Relu", ["x"], ["y"])), *x)
