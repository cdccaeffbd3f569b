import array
import ctypes
import gc
import weakref

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import opdock
from opdock import ops

DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()


def round_trip(value):
    workspace = opdock.Workspace()
    workspace["x"] = value
    return workspace["x"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_dtypes_and_shapes(dtype, shape):
    x = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    assert_array_equal(ops.Copy(x), x, strict=True)


def test_arrays_in_any_layout():
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for view in (x.T, x[::-1, ::2], x.astype(">f4"), np.broadcast_to(x[0], (2, 4)), unaligned):
        assert ops.Negative(view).tolist() == (-view).tolist()


def test_other_buffers():
    for buffer in ((ctypes.c_float * 2)(-1, 2), array.array("f", [-1, 2])):
        assert ops.Relu(buffer).tolist() == [0, 2]
        ops.Negative(buffer, out=buffer)
        assert list(buffer) == [1, -2]


def test_any_owner_of_dlpack():
    class Foreign:
        def __dlpack__(self, **_):
            return x.__dlpack__()

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    x = np.float32([1, -2])
    ops.Negative(Foreign(), out=Foreign())
    assert x.tolist() == [-1, 2]


@pytest.mark.parametrize("value", [np.ma.array([1.0], mask=True), np.datetime64("2020-01-01")])
def test_what_means_more_than_its_memory(value):
    with pytest.raises(TypeError, match="'X'"):
        ops.Copy(value)


def test_pythons_own_numbers():
    assert [round_trip(x).dtype for x in (1.5, [[1]], [True])] == ["float32", "int32", "bool"]
    assert round_trip(np.int64(1)).dtype == "int64"
    assert round_trip(np.float64(1)).dtype == round_trip([np.zeros(1)]).dtype == "float64"
    with pytest.raises(OverflowError, match="'x' does not fit int32"):
        round_trip([2**40])


@pytest.mark.parametrize(
    "value", [None, {}, np.zeros(1, complex), np.zeros(1, np.longdouble), ["a", 1]]
)
def test_what_is_no_tensor(value):
    with pytest.raises(TypeError, match="'X'"):
        ops.Copy(value)


def test_what_the_host_cannot_hold():
    with pytest.raises(opdock.Error, match="16"):
        ops.Copy(np.zeros([1] * 17))
    with pytest.raises(opdock.Error, match="neither 0 nor 1"):
        ops.Copy(np.array([2], np.uint8).view(bool))


def test_a_result_is_the_hosts_memory_and_holds_no_input():
    x = np.ones(4, np.float32)
    y, alive = ops.Relu(x), weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
    assert not y.flags.owndata and y.flags.writeable and y.sum() == 4


def test_strings():
    words = [["naïve", "日本語", ""], ["a\0", "\udcff", "🙂"]]
    assert round_trip(b"ab") == round_trip(np.bytes_(b"ab")) == "ab"
    assert round_trip(words).tolist() == words
    assert round_trip(np.array(["ab", "ç"])).tolist() == ["ab", "ç"]


def test_csr_stays_sparse():
    x = scipy.sparse.csr_matrix(np.array([[0, 2, 0], [1, 0, 3]], np.float32))
    assert ops.dot(x, np.ones((3, 1), np.float32)).tolist() == [[2], [4]]
    back = ops.cast_storage(x.toarray(), stype="csr")
    assert (back.format, back.indices.tolist(), back.data.tolist()) == ("csr", [1, 0, 2], [2, 1, 3])


def test_csr_that_is_unsorted_and_repeats():
    x = scipy.sparse.csr_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert round_trip(x).toarray().tolist() == [[2, 0, 5]]
    assert x.indices.tolist() == [2, 0, 2]
    assert round_trip(x.tocoo()).toarray().tolist() == [[2, 0, 5]]


def test_a_row_sparse_gradient_updates_its_rows():
    table = np.ones((3, 2), np.float32)
    gradient = opdock.RowSparse(np.array([[1, 2]], np.float32), np.array([1]), (3, 2))
    ops.sgd_update(table, gradient, lr=0.5, out=table)
    assert table.tolist() == [[1, 1], [0.5, 0], [1, 1]]
    assert_array_equal(round_trip(gradient).toarray(), [[0, 0], [1, 2], [0, 0]])


@pytest.mark.parametrize(
    "values, indices, shape, words",
    [
        ([[1.0]], [3], (3, 1), "out of the range"),
        ([[1.0], [1.0]], [1, 1], (3, 1), "repeated"),
        ([[1.0]], [0, 1], (3, 1), "its indices"),
        ([[1.0]], [0], (3, 2), "its values"),
        ([[1.0]], [0], (-1, 1), "'x'"),
        (1.0, [0], (3,), "no axis"),
    ],
)
def test_a_broken_row_sparse(values, indices, shape, words):
    with pytest.raises(opdock.Error, match=words):
        round_trip(opdock.RowSparse(values, indices, shape))


def test_an_object_goes_back_to_operators():
    mutex = ops.CreateMutex()
    assert isinstance(mutex, opdock.Object) and isinstance(round_trip(mutex), opdock.Object)
    assert ops.AtomicIter(mutex, np.array([4])) == 5
