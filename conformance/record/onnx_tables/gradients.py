"""Adds a gradient to one case of each operator, from differences of its recorded function."""

from __future__ import annotations

import json
import zlib
from typing import Any, Callable

import encode
import numpy as np
from common import Array

from .table import Operator, Table

# The inputs that have a gradient.
INPUTS = {
    **dict.fromkeys(
        "AffineGrid AveragePool Col2Im CumProd CumSum DFT Det Expand GatherElements GatherND "
        "LogCumSumExp MaxPool MaxRoIPool Pad ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
        "Resize RoIAlign RotaryEmbedding Slice Tile TopK".split(),
        (0,),
    ),
    **dict.fromkeys(
        "CacheUpdate Conv ConvTranspose GridSample GroupedMatMul Maximum Minimum Pow RMSNorm "
        "Remainder".split(),
        (0, 1),
    ),
    **dict.fromkeys("Attention GRU LSTM LinearAttention RNN".split(), (0, 1, 2)),
    "MatMulNBits": (0,),
    "ScatterElements": (0, 2),
    "ScatterND": (0, 2),
    "Where": (1, 2),
}
# These are linear in their codes, and so a step of 1 gives the slope.
INTEGER_INPUTS = {"ConvInteger": (0,), "DequantizeLinear": (0,), "MatMulInteger": (0,)}


def slopes(function: Callable[..., Array], inputs: list[Any], index: int, seed: Array) -> Array:
    x = inputs[index]
    found = np.zeros(x.shape, "f4")
    for place in np.ndindex(x.shape):
        above, below = x.copy(), x.copy()
        if x.dtype.kind == "f":
            step = 1e-6 if x.dtype == np.float64 else 2e-3
            above[place] += step
            below[place] -= step
        else:
            above[place], below[place] = 1, 0
        ends = [function(*inputs[:index], end, *inputs[index + 1 :]) for end in (above, below)]
        change = (ends[0].astype("f8") - ends[1]) * seed
        found[place] = change.sum() / (float(above[place]) - float(below[place]))
    return found


def suits(record: dict[str, Any], inputs: list[Any], wanted: tuple[int, ...]) -> bool:
    """Finite float32 without ties, which a maximum would have a kink at."""
    tensors = [record["inputs"][record["op"]["inputs"][i]] for i in wanted]
    values = np.concatenate([inputs[i].ravel() for i in wanted])
    is_extreme = record["name"].startswith(("Max", "Min", "ReduceMax", "ReduceMin", "TopK"))
    return (
        all(tensor["dtype"] == "float32" for tensor in tensors)
        and all(inputs[i].size > 1 for i in wanted)
        and bool(np.isfinite(values).all())
        and not (is_extreme and len(set(values.tolist())) < values.size)
    )


def add_gradient(
    op: Operator, record: dict[str, Any], seed: Array, expected: dict[int, Array]
) -> None:
    gradient = {
        "seeds": encode.tensors({op.outputs[0]: seed}),
        "expected": encode.tensors({op.inputs[i]: slope for i, slope in expected.items()}),
    }
    case = record | {"name": record["name"] + "_gradient", "gradient": gradient}
    op.lines.append(json.dumps(case | {"rtol": 1e-3, "atol": 1e-3}, separators=(",", ":")) + "\n")


def fill(t: Table) -> None:
    for op in t.operators:
        random = np.random.default_rng([t.seed, zlib.crc32(op.name.encode()), 1])
        wanted = (INPUTS | INTEGER_INPUTS | {"QuantizeLinear": (0,)}).get(op.name)
        if wanted is None:
            continue
        record, inputs, function = next(
            (case for case in op.recorded if op.name in INPUTS and suits(*case[:2], wanted)),
            op.recorded[0],
        )
        y = function(*inputs)
        seed = np.asarray(random.integers(-99, 100, y.shape) / 100, "f4")
        if op.name == "QuantizeLinear":
            # Straight through the rounding, where the range has cut nothing off.
            steps = inputs[0] / inputs[1] + (inputs[2] if len(inputs) > 2 else 0)
            expected = {0: np.where(abs(steps - y) <= 0.5, seed / inputs[1], 0).astype("f4")}
        else:
            expected = {index: slopes(function, inputs, index, seed) for index in wanted}
        add_gradient(op, record, seed, expected)
