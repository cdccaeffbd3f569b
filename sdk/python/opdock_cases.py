"""Makes cases for `opdock conform` from NumPy functions. Each function returns one line of a file.

x = np.linspace(-2, 2, 67, dtype=np.float32)
print(case("Cube/vector", "mine::Cube", lambda x: x**3, {"X": x}, gradients=["X"]))
"""

from __future__ import annotations

import json
import math
from typing import Any, Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()
STEP = 1e-6  # of a central difference, relative to the element


def case(
    name: str,
    operator: str,
    function: Callable[..., Any],
    inputs: Mapping[str, ArrayLike],
    *,
    outputs: Sequence[str] = ("Y",),
    args: Mapping[str, Any] | None = None,
    gradients: Sequence[str] = (),
    storage: Mapping[str, str] | None = None,
    dtype: DTypeLike = np.float32,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    seed: int = 0,
) -> str:
    """A case whose outputs are `function(*inputs, **args)`: an array, or a tuple of them.

    The case holds its floating-point inputs and outputs as `dtype`, but the function gets float64.
    `gradients` names the inputs to differentiate, by central differences, for output gradients
    drawn with `seed`. `storage` makes inputs or outputs "csr" or "row_sparse", by name.
    """
    args, storage = args or {}, storage or {}
    for blob in gradients:
        if blob not in inputs or not _is_float(inputs[blob]):
            raise ValueError(f"{name}: '{blob}' is no floating-point input, so it has no gradient")
    for blob in storage:
        if blob not in inputs and blob not in outputs:
            raise ValueError(f"{name}: '{blob}' has a storage type, but is no input or output")
    point = {blob: _cast(_cast(array, dtype), np.float64) for blob, array in inputs.items()}

    def evaluate() -> dict[str, Array]:
        results = function(*(array.copy() for array in point.values()), **args)
        results = results if isinstance(results, tuple) else (results,)
        if len(results) != len(outputs):
            raise ValueError(f"{name}: {len(results)} results for the outputs {list(outputs)}")
        return {blob: np.asarray(results[i]) for i, blob in enumerate(outputs)}

    expected = evaluate()
    line = _start(name, operator, point, outputs, args, dtype, storage)
    line.update(source="formula", outputs=_tensors(expected, dtype, storage), rtol=rtol, atol=atol)
    if gradients:
        draw = np.random.default_rng(seed)
        floats = [blob for blob in outputs if _is_float(expected[blob])]
        if not floats:
            raise ValueError(f"{name}: no output is floating-point, so there is no gradient")
        seeds = {
            b: _cast(draw.uniform(-1.5, 1.5, expected[b].shape).round(2), dtype) for b in floats
        }

        def change() -> float:
            # Subtracting before summing keeps the rounding of untouched elements out.
            results = evaluate()
            return sum(float(np.sum(seeds[b] * (results[b] - expected[b]))) for b in floats)

        slopes = {b: _differentiate(change, point[b], f"{name}: '{b}'") for b in gradients}
        line["gradient"] = {
            "seeds": _tensors(seeds, dtype, {}),
            "expected": _tensors(slopes, dtype, {}),
        }
    return _text(line)


def refusal(
    name: str,
    operator: str,
    reason: str,
    inputs: Mapping[str, ArrayLike],
    *,
    outputs: Sequence[str] = ("Y",),
    args: Mapping[str, Any] | None = None,
    dtype: DTypeLike = np.float32,
) -> str:
    """A case that the operator must refuse. The reason is for the reader, not a message."""
    line = _start(name, operator, inputs, outputs, args or {}, dtype, {})
    return _text({**line, "source": "contract", "error": reason})


def _differentiate(change: Callable[[], float], array: Array, what: str) -> Array:
    """The slopes of `change`, which reads `array` and is zero until that is altered."""
    slopes = np.empty_like(array)
    for position in np.ndindex(array.shape):
        middle = float(array[position])
        step = STEP * max(abs(middle), 1.0)
        array[position] = middle + step
        right = change() / step
        array[position] = middle - step
        left = -change() / step
        array[position] = middle
        if not math.isclose(left, right, rel_tol=1e-2, abs_tol=1e-3):
            raise ValueError(
                f"{what} has the slopes {left:.3g} and {right:.3g} on the two sides of element "
                f"{list(position)}; choose a value at which the function is smooth"
            )
        slopes[position] = (left + right) / 2
    return slopes


def _start(
    name: str,
    operator: str,
    inputs: Mapping[str, ArrayLike],
    outputs: Sequence[str],
    args: Mapping[str, Any],
    dtype: DTypeLike,
    storage: Mapping[str, str],
) -> dict[str, Any]:
    op = {"type": operator, "inputs": list(inputs), "outputs": list(outputs), "args": dict(args)}
    return {"name": name, "op": op, "inputs": _tensors(inputs, dtype, storage)}


def _is_float(array: ArrayLike) -> bool:
    return np.asarray(array).dtype.kind == "f"


def _cast(array: ArrayLike, dtype: DTypeLike) -> Array:
    """A copy, in which only floating-point elements change their type."""
    return np.array(array, dtype if _is_float(array) else None)


def _tensors(
    arrays: Mapping[str, ArrayLike], dtype: DTypeLike, storage: Mapping[str, str]
) -> dict[str, Any]:
    return {b: _tensor(_cast(a, dtype), storage.get(b, "dense")) for b, a in arrays.items()}


def _tensor(array: Array, storage: str) -> dict[str, Any]:
    if array.dtype.name not in DTYPES:
        raise ValueError(f"a case cannot hold the dtype {array.dtype}")
    tensor: dict[str, Any] = {"dtype": array.dtype.name, "shape": list(array.shape)}
    if storage == "row_sparse" and array.ndim > 0:
        rows = np.unique(np.nonzero(array)[0])
        tensor.update(storage=storage, indices=rows.tolist())
        array = array[rows]
    elif storage == "csr" and array.ndim == 2:
        indptr = [0, *np.count_nonzero(array, axis=1).cumsum().tolist()]
        tensor.update(storage=storage, indptr=indptr, indices=np.nonzero(array)[1].tolist())
        array = array[array != 0]
    elif storage != "dense":
        raise ValueError(f"a tensor of rank {array.ndim} cannot be stored as '{storage}'")
    if not _is_float(array):
        return {**tensor, "data": array.ravel().tolist()}
    # str gives the fewest digits that read back exactly, and "nan", "inf" and "-inf".
    return {**tensor, "data": [float(str(x)) if np.isfinite(x) else str(x) for x in array.flat]}


def _text(line: Mapping[str, Any]) -> str:
    return json.dumps(line, separators=(",", ":"), allow_nan=False, default=lambda x: x.tolist())
