"""Row-wise quantized tables, and the other operators of DLRM."""

from __future__ import annotations

from functools import partial
from typing import Any, Iterator

import numpy as np
from common import COPIED, Array, Arrays, Case, Draw, Family, i32, i64

from .segment import LENGTHS_SUM, OUT_OF_RANGE, sparse_lengths, sparse_lengths_weighted

FAMILY = Family("tables")


def quantize(x: Array, bits: int) -> Array:
    """In float32 whatever it is given, as the bytes must be the same."""
    x = x.astype(np.float32)
    factor = np.float32 if bits == 8 else np.float16
    bias = x.min(-1, keepdims=True).astype(factor)
    span = x.max(-1, keepdims=True) - bias.astype(np.float32)
    scale = (span / np.float32(2**bits - 1)).astype(factor)
    if bits == 4:
        scale[scale == 0] = 1
    inverse = 255 / (span + np.float32(1e-8)) if bits == 8 else 1 / scale.astype(np.float32)
    codes = np.clip(np.rint((x - bias) * inverse), 0, 2**bits - 1).astype(np.uint8)
    if bits == 4:
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return np.concatenate([codes, scale.view(np.uint8), bias.view(np.uint8)], -1)


def dequantize(fused: Array, bits: int) -> Array:
    factors: Array = fused[..., -bits:].copy().view(np.float32 if bits == 8 else np.float16)
    codes = fused[..., :-bits].astype(np.float64)
    if bits == 4:
        codes = np.stack([codes % 16, codes // 16], -1).reshape(*codes.shape[:-1], -1)
    return codes * factors[..., :1] + factors[..., 1:]


def tables(r: Draw) -> Iterator[tuple[str, Array]]:
    for width in (2, 6, 18, 70, 134):
        yield f"width_{width}", r.normal(r.size(2, 4), width)
    yield "constant_rows", np.repeat(r.ints(-3, 4, 3, 1), 8, 1).astype(np.float32)


def quantize_cases(r: Draw, bits: int) -> Iterator[Case]:
    for name, table in tables(r):
        yield Case(name, {"X": table})
    if bits == 4:
        yield Case("odd_width", {"X": r.normal(2, 5)}, error="two numbers share a byte")


def dequantize_cases(r: Draw, bits: int) -> Iterator[Case]:
    for name, table in tables(r):
        yield Case(name, {"X": quantize(table, bits)})


def look_up(data: Array, *rest: Array, bits: int, kind: str) -> Array:
    table = dequantize(data, bits)
    if kind == "WeightedSum":
        return sparse_lengths_weighted(table, rest[0], rest[1], rest[2])
    return sparse_lengths(table, rest[0], rest[1], mean=kind == "Mean")


def bag_cases(r: Draw, bits: int, kind: str) -> Iterator[Case]:
    def bags(table: Array, indices: Array, lengths: Array) -> Arrays:
        weights = {"weights": r.nonzero(len(indices), high=2)} if kind == "WeightedSum" else {}
        return {"data": quantize(table, bits), **weights, "indices": indices, "lengths": lengths}

    for name, table in tables(r):
        dtype: Any = np.int64 if table.shape[1] > 20 else np.int32
        yield Case(name, bags(table, r.repeated(len(table), 7, dtype), i32(3, 0, 4)))
    table = r.normal(5, 8)
    yield Case("long_bag", bags(table, r.repeated(5, 41), i32(40, 1)))
    yield Case("index_too_large", bags(table, i32(0, 5, 1), i32(2, 1)), error=OUT_OF_RANGE)
    yield Case("index_negative", bags(table, i64(0, -1, 1), i32(2, 1)), error=OUT_OF_RANGE)
    yield Case("lengths_too_short", bags(table, i32(0, 2, 1), i32(1, 1)), error=LENGTHS_SUM)


for _bits in (8, 4):
    FAMILY.operator(f"FloatToFused{_bits}BitRowwiseQuantized", partial(quantize, bits=_bits))(
        partial(quantize_cases, bits=_bits)
    )
    FAMILY.operator(f"Fused{_bits}BitRowwiseQuantizedToFloat", partial(dequantize, bits=_bits))(
        partial(dequantize_cases, bits=_bits)
    )
    for _kind in ("Sum", "Mean", "WeightedSum"):
        FAMILY.operator(
            f"SparseLengths{_kind}Fused{_bits}BitRowwise", partial(look_up, bits=_bits, kind=_kind)
        )(partial(bag_cases, bits=_bits, kind=_kind))


@FAMILY.operator("GatherFused8BitRowwise", lambda data, indices: dequantize(data, 8)[indices])
def gather_cases(r: Draw) -> Iterator[Case]:
    for name, table in tables(r):
        yield Case(name, {"data": quantize(table, 8), "indices": r.repeated(len(table), 5)})
    table = quantize(r.normal(3, 4), 8)
    yield Case("index_too_large", {"data": table, "indices": i32(3)}, error=OUT_OF_RANGE)


def batch_gather(data: Array, indices: Array, axis: int = 1) -> Array:
    return np.take(data, indices, axis)


@FAMILY.operator("BatchGather", batch_gather, wrt="data")
def batch_gather_cases(r: Draw) -> Iterator[Case]:
    yield Case("pairs", {"data": r.normal(r.size(), 9), "indices": i32(3, 6, 7)})
    yield Case("rows", {"data": r.normal(2, 5, 7), "indices": r.repeated(5, 6, np.int64)})
    yield Case("matrix_of_indices", {"data": r.normal(3, 4), "indices": r.ints(0, 4, 2, 2)})
    integers = {"data": r.ints(-9, 9, 2, 4), "indices": i32(3, 0)}
    yield Case("integers", integers, wrt="", tolerance=COPIED)
    yield Case("index_too_large", {"data": r.normal(2, 3), "indices": i32(3)}, error=OUT_OF_RANGE)


@FAMILY.operator("MakeTwoClass", lambda x: np.stack([1 - x, x], -1), wrt="X")
def two_class_cases(r: Draw) -> Iterator[Case]:
    yield Case("column", {"X": r.uniform(0.05, 0.95, r.size(), 1)})
    yield Case("row", {"X": r.uniform(0.05, 0.95, 19)})


@FAMILY.operator("MakeTwoClassGradient", lambda dy: dy[..., 1] - dy[..., 0], outputs="dX")
def two_class_gradient_cases(r: Draw) -> Iterator[Case]:
    yield Case("column", {"dY": r.normal(r.size(), 1, 2)})
    yield Case("three_classes", {"dY": r.normal(2, 3)}, error="the last axis is not 2")
