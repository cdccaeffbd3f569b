"""Operators that move, choose or reduce elements, and those that run nets."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np
import torch

from .sources import by_onnx, by_torch, formula
from .table import BFLOAT16, EXACT, INF, NAN, Table


def fill(t: Table) -> None:
    for part in (layouts, indexing, reductions, orderings, control):
        part(t)


def cropped_pad(x: Any, pads: Any) -> Any:
    return torch.nn.functional.pad(x, pads.reshape(2, -1).T.flip(0).flatten().tolist())


def split_heads(x: Any, heads: int = 0) -> Any:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def layouts(t: Table) -> None:
    f, n = t.floats, t.ints
    expand = formula(lambda x, shape: x * np.ones(shape, x.dtype))
    op = t.op("Expand", "X shape > Y", expand, EXACT)
    op("both_ways", f(3, 1), [2, 1, 4])
    op("bool", t.bools(2, 1), np.array([3], "i4"))
    op.refuses("sizes that differ", f(3), [2])

    op = t.op("Tile", "X repeats > Y", formula(np.tile), EXACT)
    op("three_axes", f(2, 1, 3), [1, 2, 2])
    op("bfloat16", f(3, dtype=BFLOAT16), [2])
    op("no_copies", n(2, 3, dtype="i2"), [0, 2])
    op.refuses("a negative count", f(2), [-1])

    op = t.op("Slice", "X starts ends axes steps > Y", by_onnx("Slice"), EXACT)
    op("first_axes", f(3, 4, 2), [1, -3], [99, -1])
    op("backwards", n(3, 5, dtype="i1"), [-1, 2], [-(2**63), 0], [-1, 0], [-2, -1])
    op("skips_axes", f(7), [1], [2**63 - 1], None, [3])
    op("nothing", f(2, 3), [2], [1], [1])
    op.refuses("a step of 0", f(3), [0], [2], [0], [0])
    op.refuses("an axis twice", f(3), [0, 1], [2, 2], [0, -1])

    op = t.op("Pad", "X pads value axes > Y", by_onnx("Pad"), EXACT)
    op("constant", f(2, 3), [1, 0, 0, 2], 1.5)
    op("reflect", f(2, 3), [0, 2, 1, 1], mode="reflect")
    op("edge_skips_value", n(2, 3, dtype="i1"), [2, 1], None, [-1], mode="edge")
    op("wrap_twice", n(3), [4, 5], mode="wrap")
    op("crops", f(3, 4), [-1, 1, 0, -2], by=by_torch(cropped_pad))
    op.refuses("too few pads", f(2, 3), [1, 1])

    move = formula(lambda x, **args: np.moveaxis(x, args["from"], args["to"]))
    op = t.op("MoveAxis", "X > Y", move, EXACT)
    ends: dict[str, Any] = {"from": 0, "to": -1}
    op("to_the_end", f(2, 3, 4), **ends)
    ends = {"from": -1, "to": 1}
    op("int8", n(2, 2, 3, dtype="i1"), **ends)
    op.refuses("an axis out of range", f(2), **ends)

    op = t.op("SplitHeads", "X > Y", formula(split_heads), EXACT)
    op("rank_3", f(2, 3, 4), heads=2)
    op("rank_4", f(1, 2, 3, 1))
    op.refuses("heads that do not divide", f(1, 1, 3), heads=2)

    arange = formula(lambda start, *more: np.arange(start, *more, dtype=start.dtype))
    op = t.op("Range", "start limit step > Y", arange)
    op("fractions", 0.5, 2.1, 0.25)
    op("falling", np.int32(10), np.int32(-3), np.int32(-4))
    op("nothing", 5, 2, 1)
    op.refuses("a step of 0", 0, 3, 0)

    op = t.op("CacheUpdate", "past new positions length > present", by_onnx("TensorScatter"), EXACT)
    op("positions", f(2, 4, 3), f(2, 2, 3), [2, 1])
    op("circular", n(2, 4, dtype="i1"), n(2, 3, dtype="i1"), [3, 6], axis=1, mode="circular")
    grown = formula(lambda past, new, _, size: np.pad(new, [(0, 0), (0, size - 2), (0, 0)]))
    op("grows_skips_positions", f(2, 1, 3), f(2, 2, 3), None, 4, by=grown)
    op.refuses("entries past the end", f(1, 3, 1), f(1, 2, 1), [2])


def scatter_mean(data: Any, indices: Any, updates: Any, reduction: str) -> Any:
    return data.scatter_reduce(0, indices, updates, reduction)


def indexing(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("GatherElements", "data indices > Y", by_onnx("GatherElements"), EXACT)
    op("negative", f(2, 4), n(2, 3, low=-4, high=3), axis=-1)
    gather = by_torch(lambda data, indices: data.gather(0, indices.long()))
    op("fewer_columns", n(3, 4, dtype="i2"), n(5, 2, low=0, high=2, dtype="i4"), by=gather)
    op.refuses("an index out of range", f(3), [3])

    op = t.op("GatherND", "data indices > Y", by_onnx("GatherND"), EXACT)
    op("slices", f(3, 4, 2), n(5, 2, low=-3, high=2))
    op("batch_dims", n(2, 3, 2, dtype="i1"), n(2, 4, 1, low=0, high=2), batch_dims=1)
    op.refuses("an index out of range", f(2, 2), [[0, -3]])

    op = t.op("ScatterElements", "data indices updates > Y", by_onnx("ScatterElements"))
    op("negative", f(2, 4), [[-1, 0], [1, -2]], f(2, 2), axis=-1)
    op("add", f(3, 2), n(4, 2, low=0, high=2), f(4, 2), reduction="add")
    op("mul", n(3, dtype="i4"), [2, 0, 2], n(3, dtype="i4"), reduction="mul")
    op("mean", f(3), [2, 0, 2], f(3), by=by_torch(scatter_mean), reduction="mean")
    op.refuses("an index out of range", f(3), [0, 3], f(2))

    op = t.op("ScatterND", "data indices updates > Y", by_onnx("ScatterND"))
    op("rows", f(4, 3), [[-1], [1]], f(2, 3))
    op("max", f(2, 3), n(5, 2, low=0, high=1), f(5), reduction="max")
    op("min", n(3, 2, dtype="i1"), [[1], [1]], n(2, 2, dtype="i1"), reduction="min")
    op.refuses("updates of another shape", f(2, 3), [[0]], f(1, 2))

    op = t.op("NonZero", "X > Y", formula(lambda x: np.array(np.nonzero(x))))
    op("bool", t.bools(2, 3, 2))
    op("floats", [0, -0.0, NAN, 0.5])
    op("none", np.zeros((2, 3), "i4"))


def reduce(
    function: Callable[..., Any],
    x: Any,
    axes: Any = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Any:
    chosen = tuple(axes) if len(axes) or noop_with_empty_axes else None
    return function(x, axis=chosen, keepdims=bool(keepdims)).astype(x.dtype)


def accumulate(function: Any, x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    rows = np.moveaxis(x, int(axis), 0)[:: -1 if reverse else 1]
    y = function.accumulate(rows, dtype=x.dtype)
    if exclusive:
        y = np.concatenate([np.full_like(y[:1], function.identity), y[:-1]])
    return np.moveaxis(y[:: -1 if reverse else 1], 0, int(axis))


def reductions(t: Table) -> None:
    f, n = t.floats, t.ints
    functions: dict[str, Any] = {
        "Max": np.max,
        "Min": np.min,
        "Mean": np.mean,
        "Prod": np.prod,
        "Sum": np.sum,
    }
    for name, function in functions.items():
        op = t.op(f"Reduce{name}", "X axes > Y", formula(partial(reduce, function)))
        op("outer_axes", f(2, 3, 4), [-1, 0], keepdims=0)
        op("all_int32", n(2, 3, low=1, dtype="i4"))
        op("not_finite", [[1, NAN, 2], [INF, 1, 3]], [1])
        if name in ("Max", "Min"):
            op("bool", t.bools(2, 5), [0])
        if name in ("Prod", "Sum"):
            op("of_nothing", f(2, 0), [1])
        if name in ("Mean", "Sum"):
            op("float16", f(3, 2, dtype="f2"), [0])
    op("no_axes", f(3), n(0), noop_with_empty_axes=1)
    op.refuses("an axis out of range", f(2), [1])

    functions = {"CumSum": np.add, "CumProd": np.multiply, "LogCumSumExp": np.logaddexp}
    for name, function in functions.items():
        op = t.op(name, "X axis > Y", formula(partial(accumulate, function)))
        op("middle_axis", f(2, 4, 3, low=-1.2, high=1.2), -2)
        op("exclusive_reverse", f(2, 3, dtype="f8"), np.int32(1), exclusive=1, reverse=1)
        op("large", [-INF, 500, 501, -500] if name == "LogCumSumExp" else [2**40, 3, -5], 0)
    op.refuses("an axis out of range", f(2), -2)


def distinct_slices(x: Any, sorted: int = 1) -> Any:
    _, first, inverse, counts = np.unique(x, True, True, True, axis=0)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    return first[order], np.argsort(order)[inverse.ravel()], counts[order]


def top_k(x: Any, k: Any, axis: int = -1, largest: int = 1) -> Any:
    indices = np.argsort(-x if largest else x, axis, "stable").take(np.arange(k[0]), axis)
    return np.take_along_axis(x, indices, axis), indices


def orderings(t: Table) -> None:
    f, n = t.floats, t.ints
    for name in ("ArgMax", "ArgMin"):
        op = t.op(name, "X > indices", by_onnx(name))
        op("first_axis", f(4, 2, 3))
        ties = n(3, 6, low=0, high=2, dtype="i1")
        op("last_of_ties", ties, axis=-1, keepdims=0, select_last_index=1)
        op("nan", [1, INF, NAN, -INF, NAN])
    op.refuses("an empty axis", f(0, 2))

    op = t.op("TopK", "X k > values indices", formula(top_k), EXACT)
    op("last_axis", f(2, 7), [3])
    op("smallest_ties", n(5, 3, low=0, high=2, dtype="i4"), [4], axis=-2, largest=0)
    op("none", f(2, 3), [0])
    op.refuses("more than there are", f(2), [3], outputs=2)

    op = t.op("DistinctSlices", "X > indices inverse counts", formula(distinct_slices))
    op("rows", n(7, 2, low=-1, high=0, dtype="f4"))
    op("unsorted", n(9, low=0, high=4, dtype="u1"), sorted=0)


def net(*operators: str) -> dict[str, Any]:
    """Each operator reads like "Add a b > c"."""
    parts = [[side.split() for side in text.split(">")] for text in operators]
    return {"ops": [{"type": a[0], "inputs": a[1:], "outputs": b} for a, b in parts]}


def loop(limit: Any, condition: Any, total: Any, step: Any, bound: Any, **_: Any) -> Any:
    squares: list[Any] = []
    while (limit is None or len(squares) < limit) and (condition is None or condition):
        total = total + step
        squares.append(total * total)
        condition = None if condition is None else len(squares) - 1 < bound
    return total, np.reshape(squares, (-1, *total.shape))


def control(t: Table) -> None:
    f = t.floats
    op = t.op("If", "condition A B > Y", formula(lambda c, a, b, **_: a + b if c else a * b))
    args: dict[str, Any] = {
        "then_net": net("Add a b > sum"),
        "else_net": net("Mul a b > product"),
        "feeds": ["a", "b"],
        "then_fetches": ["sum"],
        "else_fetches": ["product"],
    }
    op("then", True, f(2, 3), f(3), **args)
    op("else", [False], f(2, 3), f(3), **args)
    op.refuses("two conditions", [True, False], f(1), f(1), **args)

    op = t.op("Loop", "limit condition first step bound > last squares", formula(loop))
    args = {
        "body": net("Add a b > sum", "Mul sum sum > square", "LT@2 i n > more"),
        "carried": 1,
        "feeds": ["i", "go", "a", "b", "n"],
        "fetches": ["more", "sum", "square"],
    }
    op("limit", 2, True, f(3), f(3), 9, **args)
    op("skips_limit", None, True, f(2), f(2), 2, **args)
    op("skips_condition", 3, None, f(2), f(2), 0, **args)
    op("no_step", 4, False, f(2), f(2), 9, **args)

    op = t.op("OptionalHasElement", "X > Y", formula(lambda x=None: x is not None))
    op("tensor", f(2))
    op("left_out")
    op = t.op("OptionalGetElement", "X > Y", formula(lambda x: x), EXACT)
    op("tensor", f(2, 3))
    op = t.op("SequenceAt", "X > Y", formula(lambda x, pass_tensors: x), EXACT)
    op("passes_a_tensor", f(2, 3), pass_tensors=1)
    op.refuses("a tensor", f(2))
