"""Functions of one element, or of one from each of several tensors."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import onnx
import torch
from torch.nn import functional as nn

from .sources import by_onnx, by_torch, formula
from .table import BFLOAT16, CLOSE, EXACT, INF, NAN, RELATIVE, Table


def selu(x: Any, alpha: float = 1.6732632, gamma: float = 1.050701) -> Any:
    return gamma * nn.elu(x, alpha)


def shrink(x: Any, bias: float = 0, lambd: float = 0.5) -> Any:
    return torch.where(x.abs() > lambd, x - bias * x.sign(), 0)


def hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return (alpha * x + beta).clamp(0, 1)


def swish(x: Any, alpha: float = 1) -> Any:
    return x * (alpha * x).sigmoid()


def thresholded_relu(x: Any, alpha: float = 1) -> Any:
    return torch.where(x > alpha, x, 0)


WIDE = [-1e30, -100, -1e-6, 0, 1e-6, 100, 1e30]
ALL = [*WIDE, -INF, INF, NAN]
UNIT = [-2, -1, -0.9999, 0, 1e-6, 0.9999, 1, NAN]
HALVES = [-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609, -1e30, INF, NAN]
ANGLES = [0, 1e-6, 3.1415927, 1000, -1e5, 1e10, INF, NAN]

# The function, a range in which it is tame, values that are not, and other attributes.
FORMULAS: dict[str, tuple[Callable[..., Any], float, float, list[float], dict[str, float]]] = {
    "Acos": (torch.acos, -0.9, 0.9, UNIT, {}),
    "Acosh": (torch.acosh, 1.1, 5, [0.5, 1, 1.0001, 100, 1e30, INF, NAN], {}),
    "Asin": (torch.asin, -0.9, 0.9, UNIT, {}),
    "Asinh": (torch.asinh, -4, 4, ALL, {}),
    "Atan": (torch.atan, -4, 4, ALL, {}),
    "Atanh": (torch.atanh, -0.9, 0.9, UNIT, {}),
    "Ceil": (torch.ceil, -4, 4, HALVES, {}),
    "Celu": (nn.celu, -3, 3, ALL, {"alpha": 1.7}),
    "Cos": (torch.cos, -7, 7, ANGLES, {}),
    "Cosh": (torch.cosh, -4, 4, [*ALL, 89], {}),
    "Erf": (torch.erf, -3, 3, ALL, {}),
    "Expm1": (torch.expm1, -3, 3, ALL, {}),
    "Floor": (torch.floor, -4, 4, HALVES, {}),
    "HardSigmoid": (hard_sigmoid, -4, 4, ALL, {"alpha": 0.25, "beta": 0.4}),
    "HardSwish": (nn.hardswish, -5, 5, [*WIDE, INF, NAN], {}),
    "Log1p": (torch.log1p, -0.8, 4, [*ALL, -1], {}),
    "Mish": (nn.mish, -5, 5, [*WIDE, INF, NAN], {}),
    "Reciprocal": (torch.reciprocal, 0.3, 4, ALL, {}),
    "Round": (torch.round, -4, 4, HALVES, {}),
    "Selu": (selu, -3, 3, ALL, {"alpha": 2.5, "gamma": 0.7}),
    "Shrink": (shrink, -2, 2, [*WIDE, -0.5, 0.5, INF, NAN], {"bias": 0.3, "lambd": 0.8}),
    "Sign": (lambda x: torch.where(x.isnan(), x, x.sign()), -2, 2, ALL, {}),
    "Sin": (torch.sin, -7, 7, ANGLES, {}),
    "Sinh": (torch.sinh, -4, 4, [*ALL, 89], {}),
    "Softplus": (lambda x: nn.softplus(x, threshold=700), -6, 6, ALL, {}),
    "Softsign": (nn.softsign, -4, 4, [*WIDE, NAN], {}),
    "Swish": (swish, -5, 5, [*WIDE, NAN], {"alpha": 1.7}),
    "Tan": (torch.tan, -1.2, 1.2, ANGLES, {}),
    "ThresholdedRelu": (thresholded_relu, -1, 3, [*WIDE, 1, INF, NAN], {"alpha": 0.4}),
}
STEPS = ("Ceil", "Floor", "Round", "Sign")  # no gradient flows through them
COMPARISONS: dict[str, np.ufunc] = {
    "EQ": np.equal,
    "GE": np.greater_equal,
    "GT": np.greater,
    "LE": np.less_equal,
    "LT": np.less,
}
LOGIC: dict[str, np.ufunc] = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}


def fill(t: Table) -> None:
    for part in (formulas, relations, arithmetic, conversions):
        part(t)


def formulas(t: Table) -> None:
    f = t.floats
    for name, (function, low, high, extremes, settings) in FORMULAS.items():
        args: dict[str, Any] = settings
        op = t.op(name, "X > Y", by_torch(function), CLOSE)
        x = f(2, 5, low=low, high=high)
        op("matrix", x, seed=None if name in STEPS else f(2, 5))
        op("float64", f(4, low=low, high=high, dtype="f8"), **args)
        if args:
            op("attributes", f(9, low=low, high=high), seed=f(9), **args)
        op("extremes", [float(x) for x in extremes])
        if name in ("Asin", "Asinh", "Atanh", "Erf", "Expm1", "Log1p", "Sinh"):
            op("near_zero", [-1e-3, -1e-9, 1e-20, 1e-5], tolerance=RELATIVE)
        if name in ("Erf", "Softplus", "Swish"):
            op("float16", f(5, dtype="f2"))
        if name in ("Sign", "Sin"):
            op("bfloat16", f(5, dtype=BFLOAT16))
        if name == "Sign":
            op("int32", t.ints(7, low=-2, high=2, dtype="i4"), by=formula(np.sign))


def relations(t: Table) -> None:
    f, n = t.floats, t.ints
    for name, function in COMPARISONS.items():
        op = t.op(name, "A B > Y", formula(function))
        op("broadcast", n(2, 1, 4, low=0, high=2, dtype="f4"), n(3, 1, low=0, high=2, dtype="f4"))
        op("not_finite", [NAN, 1, NAN, INF, -0.0], [1, NAN, NAN, INF, 0.0])
        op("beyond_float64", [2**53, 2**53 + 1, 2**53 + 2], 2**53 + 1)
    op.refuses("two dtypes", f(2), n(2))

    for name, function in LOGIC.items():
        op = t.op(name, "A B > Y", formula(function))
        op("broadcast", t.bools(2, 1, 4), t.bools(3, 4))
        op("int16", n(5, low=-999, high=999, dtype="i2"), np.int16(-86))
    op.refuses("floats", f(2), f(2))

    op = t.op("Not", "X > Y", formula(np.invert))
    op("bool", t.bools(2, 3))
    op("uint8", n(5, low=0, high=255, dtype="u1"))
    op("int64", n(5))

    op = t.op("Where", "condition X Y > Z", formula(np.where), EXACT)
    op("broadcast", t.bools(2, 1, 4), f(3, 1), f(4))
    op("int8_scalar", t.bools(7), n(7, dtype="i1"), np.int8(50))
    op.refuses("shapes that differ", t.bools(2), f(3), f(3))


def bit_shift(a: Any, b: Any, direction: str) -> Any:
    return a << b if direction == "LEFT" else a >> b


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def arithmetic(t: Table) -> None:
    f, n = t.floats, t.ints
    for name, function in (("Maximum", np.maximum), ("Minimum", np.minimum)):
        op = t.op(name, "A B > Y", formula(function), EXACT)
        op("broadcast", f(2, 1, 4), f(3, 1))
        op("not_finite", [NAN, 1, INF, -INF], [1, NAN, 2, 2])
        op("int8", n(6, dtype="i1"), n(6, dtype="i1"))

    remainder = formula(lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b))
    op = t.op("Remainder", "A B > Y", remainder, CLOSE)
    op("broadcast", f(3, 1, low=-9, high=9), [1.5, -2.25])
    op("fmod", [-7.5, 7.5, 1, INF, 1], [2, -2, 0, 2, INF], fmod=1)
    op("int64", [-7, 7, -7, 6, -(2**63)], [3, -3, -3, -3, -1])
    op("int8_fmod", np.array([-7, 7, -128], "i1"), np.array([3, -3, -1], "i1"), fmod=1)
    op.refuses("an integer divisor of 0", [1, 2], [1, 0])

    op = t.op("BitShift", "A B > Y", formula(bit_shift))
    bytes_, counts = n(2, 1, low=1, high=255, dtype="u1"), np.array([0, 3, 7, 8], "u1")
    op("left", bytes_, counts, direction="LEFT")
    op("right_signed", [-100, -100, 100, 2**40], [2, 64, -1, 33], direction="RIGHT")
    op.refuses("an unknown direction", [1], [1], direction="UP")

    power = formula(lambda a, b: np.power(a, b).astype(a.dtype))
    op = t.op("Pow", "A B > Y", power, CLOSE)
    op("broadcast", f(2, 1, 3, low=0.2, high=3), f(2, 1))
    op("special", [-2, -2, 0, 0, NAN, 1], [3, 0.5, 0, -1, 0, NAN])
    op("integer_exponents", f(4, low=-3, high=-1), np.array([-2, 0, 2, 3], "i4"))
    op("int64", [3, -2, 7], [39, 5, 0])
    op("integer_bases", np.array([2, 9, 10], "i4"), [3.0, 0.5, 1.5])

    op = t.op("Clip", "X min max > Y", formula(clip), EXACT)
    op("both", f(2, 5), -0.5, 1.0)
    op("min", [NAN, -INF, INF, 0.25], 0.5)
    op("skips_min", n(7, dtype="i1"), None, np.int8(2))
    op("crossed", f(4), 1.0, -1.0)
    op("no_bounds", f(3))
    op.refuses("several bounds", f(2), f(2))

    op = t.op("PRelu", "X slope > Y", formula(lambda x, a: np.where(x < 0, x * a, x)), CLOSE)
    op("channels", f(2, 3, 2), f(3, 1))
    op("int32", n(6, dtype="i4"), np.int32(3))
    op.refuses("a slope larger than X", f(3), f(2, 3))


def round_to_format(x: Any, format: str, **args: Any) -> Any:
    cast = by_onnx("Cast", to=getattr(onnx.TensorProto, format.upper()))
    return cast.compute(x, **args)[0].astype("f4")


def conversions(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("Cast", "X > Y", formula(lambda x, to: x.astype(to), widens=False), EXACT)
    op("truncates", f(2, 4, low=-9, high=9), to="int32")
    op("to_bfloat16", [1.00390625, 1.01171875, -3.14159, 1e30], to="bfloat16")
    op("to_float16", [0.1, 65519, 65520, 1e-7, NAN], to="float16")
    op("to_bool", [0, -0.0, 0.1, NAN], to="bool")
    op("wraps", [-1, 256, 2**32 + 5], to="uint32")
    op.refuses("an unknown dtype", f(2), to="float24")

    cast_like = formula(lambda x, like: x.astype(like.dtype), widens=False)
    op = t.op("CastLike", "X like > Y", cast_like, EXACT)
    op("to_float16", f(2, 3), f(1, dtype="f2"))
    op("to_float64", n(4), f(0, dtype="f8"))

    op = t.op("BitCast", "X > Y", formula(lambda x, to: x.view(to), widens=False), EXACT)
    op("to_int32", f(2, 3), to="int32")
    op("to_float16", n(4, low=8000, high=20000, dtype="u2"), to="float16")
    op.refuses("another size", f(2), to="int64")

    widen = formula(lambda x: x.astype("f4") if x.dtype in ("f2", BFLOAT16) else x, widens=False)
    op = t.op("WidenFloats", "X > Y", widen, EXACT)
    op("float16", f(2, 3, dtype="f2"))
    op("bfloat16", f(4, dtype=BFLOAT16))
    op("int16", n(3, dtype="i2"))

    op = t.op("RoundToFormat", "X > Y", formula(round_to_format, widens=False), EXACT)
    values = [0.3, -1.0625, 1.1875, 2.5, 0.001, 250, -470, 7e4]
    for name in ("8e4m3fn", "8e4m3fnuz", "8e5m2", "8e5m2fnuz", "6e2m3", "6e3m2", "4e2m1"):
        op(f"float{name}", values, format=f"float{name}")
    for name in ("8e4m3fn", "8e5m2"):
        op(f"float{name}_overflows", [*values[-3:], NAN], format=f"float{name}", saturate=0)
    for mode in ("up", "down", "nearest"):
        op(f"power_of_two_{mode}", [0.3, 1, 1.5, 100], format="float8e8m0", round_mode=mode)
    op.refuses("an unknown format", f(2), format="float7")
