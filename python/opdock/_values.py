"""The values that do not cross as they are. The native module calls `lower` and `lift`."""

import importlib
import sys
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opdock import _native

Array = NDArray[Any]
DTYPE_NAMES = (
    "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()
)
DTYPES = frozenset(map(np.dtype, DTYPE_NAMES))
DLPACK_CPU_DEVICES = (1, 3)  # plain and pinned memory
DLPACK_CUDA_DEVICE = 2


@dataclass(frozen=True, eq=False)
class RowSparse:
    """A tensor that is zero but for the rows `indices`, which ascend, and hold `values`."""

    values: Array
    indices: Array
    shape: tuple[int, ...]

    def toarray(self) -> Array:
        """The dense form."""
        values, indices = _on_cpu(self.values), _on_cpu(self.indices)
        dense = np.zeros(self.shape, np.asarray(values).dtype)
        dense[indices] = values
        return dense


class Parts(NamedTuple):
    """A sparse or string tensor as the host lays it out."""

    layout: str
    shape: tuple[int, ...]
    values: Array
    indices: Array | None = None
    offsets: Array | None = None


@dataclass(frozen=True)
class OnGpu:
    """A dense array in the memory of the CUDA device `index`."""

    source: Any
    index: int

    def capsule(self, stream: int) -> Any:
        """The owner makes `stream` wait for the work that it has queued."""
        if not _is_tensor(self.source):
            return self.source.__dlpack__(stream=stream)
        # PyTorch exports only from its current device, and then follows that one's current stream.
        with sys.modules["torch"].cuda.device(self.index):
            return self.source.detach().resolve_neg().contiguous().__dlpack__(stream=stream)


def _on_gpu(value: Any) -> OnGpu | None:
    if _is_tensor(value):
        return OnGpu(value, value.get_device()) if value.is_cuda else None
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    kind, index = value.__dlpack_device__()
    return OnGpu(value, index) if kind == DLPACK_CUDA_DEVICE else None


def _on_cpu(value: Any) -> Any:
    return value.numpy() if isinstance(value, _native.GpuArray) else value


def lower(value: Any, what: str) -> Array | Parts | OnGpu:
    """A contiguous array of a dtype that the host has, or the parts of a tensor."""
    if isinstance(value, RowSparse):
        values = _numbers(_as_array(_on_cpu(value.values), what), what)
        indices = _positions(_on_cpu(value.indices), what)
        return Parts("row_sparse", tuple(value.shape), values, indices)
    if on_gpu := _on_gpu(value):
        return on_gpu
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(value):
        return _csr_parts(value, what)
    array = _as_array(value, what)
    return _string_parts(array, what) if array.dtype.kind in "OSTU" else _numbers(array, what)


def lift(layout: str, shape: list[int], values: Array, indices: Any, offsets: Any) -> Any:
    """The reverse, for what is not dense."""
    if layout == "row_sparse":
        return RowSparse(values, indices, tuple(shape))
    if layout == "csr":
        from scipy.sparse import csr_array

        values = values.astype(np.float32) if values.dtype == np.float16 else values
        return csr_array((values, indices, offsets), shape=tuple(shape))
    text = values.tobytes()
    strings = [text[a:b].decode(errors="surrogateescape") for a, b in pairwise(offsets.tolist())]
    return np.array(strings, object).reshape(shape)


def bfloat16() -> np.dtype[Any]:
    """NumPy has none of its own."""
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise ImportError("an array of bfloat16 needs the package ml_dtypes") from None


def plain_attribute(value: Any) -> Any:
    """An attribute's value in Python's own types. A dtype becomes its name."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, list | tuple | range):
        return [plain_attribute(item) for item in value]
    if hasattr(value, "tolist") and hasattr(value, "ndim"):
        return value.tolist() if value.ndim == 0 else value.reshape(-1).tolist()
    return value


def as_target(value: Any, what: str) -> Any:
    """The memory of an array that is about to be written, or None if it has none to offer."""
    if _is_tensor(value):
        if value.requires_grad or value.is_neg():
            raise TypeError(f"{what} must be a plain tensor that needs no gradient")
        if value.is_contiguous():
            value.view(-1)[:0].zero_()  # so that autograd knows of the change
    if on_gpu := _on_gpu(value):
        return on_gpu if not _is_tensor(value) or value.is_contiguous() else None
    if isinstance(value, np.ndarray) or _is_tensor(value):
        return _as_array(value, what)
    return _native.from_dlpack(value) if hasattr(value, "__dlpack__") else _from_buffer(value)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _as_array(value: Any, what: str) -> Array:
    if isinstance(value, float | int | str | bytes | list | tuple) and not hasattr(value, "dtype"):
        return _from_python(value, what)
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(value, masked.MaskedArray):
        raise TypeError(f"{what} is a masked array: fill it first")
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if _is_tensor(value) and value.is_cpu:
        return np.asarray(value.detach().resolve_neg().numpy())
    if hasattr(value, "__dlpack__"):
        if value.__dlpack_device__()[0] not in DLPACK_CPU_DEVICES:
            raise TypeError(f"{what} is neither in the CPU's memory nor in a CUDA device's")
        return np.from_dlpack(value)
    if hasattr(value, "__array__"):
        return np.asarray(value)
    array = _from_buffer(value)
    return _from_python(value, what) if array is None else array


def _from_buffer(value: Any) -> Array | None:
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return None


def _from_python(value: Any, what: str) -> Array:
    """Python's numbers become float32 and int32, which most operators take."""
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.asarray(value, object)  # NumPy's strings lose final zero bytes
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if hasattr(first, "dtype") or array.dtype.itemsize != 8 or array.dtype.kind not in "fi":
        return array
    narrow = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
    if array.dtype.kind == "i" and (narrow != array).any():
        raise OverflowError(f"{what} does not fit int32: pass an array of int64")
    return narrow


def as_declared(value: Any, dtype: np.dtype[Any], what: str) -> Array:
    """Python's numbers in a model's own dtype, unless that would change an integer or a bool."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} should hold numbers of {dtype}")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if dtype.kind in "biu" and (converted != array).any():
        raise ValueError(f"{what} holds numbers that {dtype} cannot")
    return converted


def _numbers(array: Array, what: str) -> Array:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in DTYPES and dtype.name != "bfloat16":
        names = ", ".join(DTYPE_NAMES)
        raise TypeError(f"{what} is of {dtype}, but the dtypes are bfloat16, {names}")
    is_ready = array.flags.c_contiguous and array.flags.aligned and dtype == array.dtype
    return array if is_ready else np.array(array, dtype, order="C")


def _positions(indices: Any, what: str) -> Array:
    array = np.asarray(indices)
    if array.size > 0 and array.dtype.kind not in "iu":
        raise TypeError(f"the indices of {what} are of {array.dtype}, not integers")
    return np.require(array, np.int64, ["C", "A", "E"])


def _csr_parts(value: Any, what: str) -> Parts:
    matrix = value.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    indices, offsets = _positions(matrix.indices, what), _positions(matrix.indptr, what)
    return Parts("csr", matrix.shape, _numbers(matrix.data, what), indices, offsets)


def _string_parts(array: Array, what: str) -> Parts:
    items = array.reshape(-1).tolist()
    for item in items:
        if not isinstance(item, str | bytes):
            raise TypeError(f"{what} must be numbers or strings, not {type(item).__name__}")
    encoded = [x.encode(errors="surrogateescape") if isinstance(x, str) else x for x in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return Parts("strings", array.shape, np.frombuffer(b"".join(encoded), np.uint8), None, offsets)
