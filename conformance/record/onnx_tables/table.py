"""Turns a row of a table into a line of a case file."""

from __future__ import annotations

import json
import zlib
from typing import Any, Callable

import encode
import ml_dtypes
import numpy as np
from common import Array, Tolerance

from .sources import Source

BFLOAT16 = ml_dtypes.bfloat16
NAN, INF = float("nan"), float("inf")

# For results that are copied or chosen, for single functions, and for sums.
EXACT = Tolerance(0.0, 0.0)
CLOSE = Tolerance(1e-5, 1e-6)
RELATIVE = Tolerance(1e-5, 0.0)
SUMMED = Tolerance(1e-4, 1e-5)
# The other floats. A short one may round the other way, and a float64 must not pass as float32.
BY_DTYPE = {
    "float16": Tolerance(1e-3, 1e-5),
    "bfloat16": Tolerance(8e-3, 1e-5),
    "float64": Tolerance(1e-10, 1e-12),
}


class Table:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.operators: list[Operator] = []
        self.random = np.random.default_rng(seed)

    def op(self, name: str, slots: str, source: Source, tolerance: Tolerance = SUMMED) -> Operator:
        """Starts an operator, whose slots read like "A B > Y"."""
        # A stream for each operator, so that a new case changes no other file.
        self.random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        self.operators.append(Operator(name, slots, source, tolerance))
        return self.operators[-1]

    def floats(self, *shape: int, low: float = -2, high: float = 2, dtype: Any = "f4") -> Array:
        """Odd hundredths, which are short in a file and miss the kinks at round numbers."""
        steps = self.random.integers(round(50 * low), round(50 * high), shape)
        return np.asarray((2 * steps + 1) / 100).astype(dtype)

    def ints(self, *shape: int, low: int = -9, high: int = 9, dtype: Any = "i8") -> Array:
        return np.asarray(self.random.integers(low, high + 1, shape)).astype(dtype)

    def bools(self, *shape: int) -> Array:
        return self.ints(*shape, low=0, high=1, dtype=bool)


class Operator:
    """Inputs are given in order, and None skips one. Python's floats stand for float32."""

    def __init__(self, name: str, slots: str, source: Source, tolerance: Tolerance) -> None:
        self.name, self.source, self.tolerance = name, source, tolerance
        self.inputs, self.outputs = (side.split() for side in slots.split(">"))
        self.lines: list[str] = []
        # Each case with its inputs, and the function of those that gives its first result.
        self.recorded: list[tuple[dict[str, Any], list[Any], Callable[..., Array]]] = []

    def __call__(
        self,
        name: str,
        /,
        *given: Any,
        by: Source | None = None,
        outputs: int | None = None,
        seed: Array | None = None,
        tolerance: Tolerance | None = None,
        **args: Any,
    ) -> None:
        """Adds a case. `outputs` keeps so many of them, and a `seed` adds the gradient."""
        source = by or self.source
        inputs = [_array(x) for x in given]
        floats = [x.dtype for x in inputs if x is not None and _is_float(x)]
        dtype = floats[0] if floats else np.dtype("f4")
        wide = [x.astype("f8") if source.widens and _is_float(x) else x for x in inputs]
        # An attribute holds a float32, which shows in a float64 result.
        held = {k: float(np.float32(v)) if isinstance(v, float) else v for k, v in args.items()}

        results = source.compute(*wide, **held)
        results = results if isinstance(results, tuple) else (results,)
        expected = {}
        for i, result in enumerate(map(np.asarray, results[:outputs])):
            narrows = source.widens and result.dtype == np.float64
            expected[self.outputs[i]] = result.astype(dtype) if narrows else result

        record = self._start(name, source.name, inputs, len(expected), args)
        record["outputs"] = encode.tensors(expected)

        def first_result(*values: Any) -> Array:
            found = source.compute(*values, **held)
            return np.asarray(found[0] if isinstance(found, tuple) else found)

        self.recorded.append((record, wide, first_result))
        if seed is not None:
            assert source.gradient
            slopes = source.gradient(seed.astype("f8"), *wide, **held)
            record["gradient"] = {
                "seeds": encode.tensors({self.outputs[0]: seed}),
                "expected": encode.tensors(
                    {name: slope.astype(dtype) for name, slope in zip(self.inputs, slopes)}
                ),
            }
        inexact = [y.dtype.name for y in expected.values() if _is_float(y)]
        is_exact = not inexact or self.tolerance == EXACT
        tolerance = tolerance or (EXACT if is_exact else BY_DTYPE.get(inexact[0], self.tolerance))
        self._add({**record, "rtol": tolerance.rtol, "atol": tolerance.atol})

    def refuses(self, reason: str, /, *given: Any, outputs: int = 1, **args: Any) -> None:
        name = "refuses_" + reason.replace(" ", "_")
        record = self._start(name, "contract", [_array(x) for x in given], outputs, args)
        self._add({**record, "error": reason})

    def _start(
        self, name: str, source: str, inputs: list[Any], outputs: int, args: dict[str, Any]
    ) -> dict[str, Any]:
        names = ["" if x is None else self.inputs[i] for i, x in enumerate(inputs)]
        op = {"type": f"{self.name}@2", "inputs": names, "outputs": self.outputs[:outputs]}
        return {
            "name": f"{self.name}@2/{name}",
            "source": source,
            "op": {**op, "args": args} if args else op,
            "inputs": encode.tensors({blob: inputs[i] for i, blob in enumerate(names) if blob}),
        }

    def _add(self, record: dict[str, Any]) -> None:
        self.lines.append(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n")


def _is_float(x: Any) -> bool:
    return x is not None and "float" in x.dtype.name


def _array(x: Any) -> Any:
    if x is None:
        return None
    array = np.asarray(x)
    is_python_float = array.dtype == np.float64 and not isinstance(x, (np.ndarray, np.generic))
    return array.astype("f4") if is_python_float else array
