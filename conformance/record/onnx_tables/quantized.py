"""Quantization, products of quantized tensors, packed digits and GGUF's blocks."""

from __future__ import annotations

from typing import Any

import numpy as np

from .sources import by_onnx, by_runtime, formula
from .table import CLOSE, EXACT, Table


def fill(t: Table) -> None:
    for part in (linear, products, digits, gguf_blocks):
        part(t)


def quantize_to_bits(x: Any, scale: Any, to: str, bits: int) -> Any:
    return np.rint(x / scale).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1).astype(to)


def linear(t: Table) -> None:
    f, n = t.floats, t.ints

    # Powers of two divide exactly, so no result depends on how a quotient is rounded.
    def scales(*shape: int) -> Any:
        return (2.0 ** n(*shape, low=-7, high=-2)).astype("f4")

    op = t.op("QuantizeLinear", "X scale zero_point > Y", by_onnx("QuantizeLinear", widens=False))
    op("last_axis", f(2, 5), scales(5), n(5, dtype="i1"), axis=-1)
    op("ties_and_bounds", [-3, 1, 3, 5, 509, 1000.0], 2.0)
    op("odd_zero_point", [1.0, 3, -1, -1e5], 2.0, np.int16(3))
    op("blocks", f(2, 5), scales(2, 3), n(2, 3, low=99, high=150, dtype="u1"), block_size=2)
    op("four_bits", f(7), 0.125, by=formula(quantize_to_bits), to="int8", bits=4)
    op.refuses("too few scales", f(1, 3), scales(2))

    source = by_onnx("DequantizeLinear", widens=False)
    op = t.op("DequantizeLinear", "X scale zero_point > Y", source, CLOSE)
    op("first_axis", n(3, 4, low=-128, high=127, dtype="i1"), f(3), n(3, dtype="i1"), axis=-2)
    op("blocks", n(3, 2, low=0, high=255, dtype="u1"), f(2, 2), axis=0, block_size=2)
    op("int32", n(4, low=-(10**6), high=10**6, dtype="i4"), 0.01)
    op("float16", n(4, low=0, high=255, dtype="u1"), np.float16(0.3), np.uint8(128))
    op.refuses("too many zero points", n(2, dtype="i1"), 0.5, n(2, dtype="i1"))

    source = by_runtime("DynamicQuantizeLinear", 3)
    op = t.op("DynamicQuantizeLinear", "X > Y scale zero_point", source, CLOSE)
    op("both_signs", [[-1.3, 0.21, 2.4], [0, 1.77, -0.6]])
    op("negative", [-1.3, -0.21, -2.4])
    op("zeros", [0.0, 0.0])


def matmul_integer(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    a_zero = 0 if a_zero is None else a_zero.reshape(-1, 1)
    return (a.astype("i4") - a_zero) @ (b.astype("i4") - (0 if b_zero is None else b_zero))


def unpack_bits(x: Any, bits: int) -> Any:
    fields = x[..., None] >> np.arange(0, 8, bits, dtype="u1") & (2**bits - 1)
    return fields.reshape(*x.shape[:-1], -1)


def matmul_bits(
    a: Any, b: Any, scales: Any, zeros: Any = None, bias: Any = 0, bits: int = 4, **args: int
) -> Any:
    rows, blocks = b.shape[:2]
    if zeros is None:
        zeros = np.full((rows, blocks), 2 ** (bits - 1))
    elif zeros.dtype == np.uint8:
        zeros = unpack_bits(zeros, bits)[:, :blocks]
    weights = (unpack_bits(b, bits).astype("f8") - zeros[..., None]) * scales[..., None]
    return a @ weights.reshape(rows, -1)[:, : args["K"]].T + bias


def products(t: Table) -> None:
    f = t.floats

    def bytes_(*shape: int, dtype: str = "u1") -> Any:
        return t.ints(*shape, low=0, high=255, dtype=dtype)

    op = t.op("MatMulInteger", "A B a_zero_point b_zero_point > Y", formula(matmul_integer))
    op("rows_and_columns", bytes_(3, 5), bytes_(5, 2, dtype="i1"), bytes_(3), bytes_(2, dtype="i1"))
    op("batch_skips_zero_point", bytes_(2, 1, 3, dtype="i1"), bytes_(3, 4), None, np.uint8(200))
    # A 16-bit sum of two such products would saturate.
    op("largest_products", np.full((1, 4), 255, "u1"), np.full((4, 2), [127, -128], "i1"))
    op.refuses("floats", f(1, 1), f(1, 1))

    def scales(*shape: int) -> Any:
        return f(*shape, low=0, high=0.1)

    op = t.op("MatMulNBits", "A B scales zero_points bias > Y", formula(matmul_bits))
    args: dict[str, Any] = {"N": 3, "block_size": 16}
    op("four_bits", f(2, 16), bytes_(3, 1, 8), scales(3, 1), K=16, **args)
    op("short_last_block", f(1, 1, 20), bytes_(3, 2, 8), scales(3, 2), bytes_(3, 1), K=20, **args)
    op("two_bits", f(1, 16), bytes_(3, 1, 4), scales(3, 1), f(3, 1, low=0), K=16, bits=2, **args)
    inputs = f(1, 16), bytes_(2, 1, 16), scales(2, 1), None, f(2)
    op("eight_bits_skips_zero_points", *inputs, K=16, N=2, block_size=16, bits=8)
    op.refuses("too few weights", f(1, 16), bytes_(1, 1, 8), scales(3, 1), K=16, **args)


def pack_digits(
    x: Any, to: str = "uint8", bits: int = 0, radix: int = 0, group_size: int = 1
) -> Any:
    radix = radix or 2**bits
    width = (radix**group_size - 1).bit_length()
    size = np.dtype(to).itemsize
    words = -(-width * -(-x.shape[1] // group_size) // (8 * size))
    rows = [
        sum(d * radix ** (i % group_size) << i // group_size * width for i, d in enumerate(row))
        for row in x.tolist()
    ]
    return np.array([np.frombuffer(row.to_bytes(words * size, "little"), to) for row in rows])


def digits(t: Table) -> None:
    op = t.op("UnpackBits", "X > Y", formula(unpack_bits))
    for bits in (2, 4):
        op(f"{bits}_bits", t.ints(2, 3, low=0, high=255, dtype="u1"), bits=bits)
    op.refuses("three bits", np.zeros(3, "u1"), bits=3)

    pack = t.op("PackDigits", "X > Y", formula(pack_digits))
    unpack = t.op("UnpackDigits", "X count > Y", formula(pack_digits))
    packings: dict[str, tuple[int, str, dict[str, Any]]] = {
        "across_words": (8, "uint32", {"bits": 3}),
        "ternary": (3, "uint8", {"radix": 3, "group_size": 5}),
    }
    for name, (radix, to, args) in packings.items():
        x = t.ints(2, 12, low=0, high=radix - 1, dtype="u1")
        pack(name, x, to=to, **args)
        unpack(name, pack_digits(x, to, **args), 12, by=formula(lambda *_, x=x, **__: x), **args)
    pack.refuses("bits and a radix", np.zeros((1, 2), "u1"), bits=2, radix=4)
    unpack.refuses("too few words", np.zeros((1, 1), "u1"), 3, bits=4)


def gguf_blocks(t: Table) -> None:
    op = t.op("DequantizePacked", "X > Y", by_onnx("DequantizePacked", widens=False), EXACT)
    # Bytes below 64 make every scale finite.
    for name, size, shape in [("q4_0", 36, [2, 32]), ("q5_1", 24, [32]), ("q4_k", 144, [256])]:
        op(name, t.ints(size, low=0, high=63, dtype="u1"), format=f"gguf:{name}", shape=shape)
    op.refuses("too few bytes", np.zeros(17, "u1"), format="gguf:q4_0", shape=[32])
    op.refuses("an unknown format", np.zeros(18, "u1"), format="q4_0", shape=[32])
