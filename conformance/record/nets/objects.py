"""Operators whose values are no numbers, between ends that are; and random or refused ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from common import COPIED, TIGHT, RowSparse, Tolerance, f32, i32, i64

from .builder import Blob, Net

EXACT = Tolerance(0.0, 0.0)


def sequences(n: Net) -> None:
    r = n.draw

    def contents(sequence: Blob) -> list[Blob]:
        return n.several("SequenceContents@2", "elements shapes", sequence)

    def position(value: int) -> Blob:
        return n.input("position", np.array(value))

    a, b, c = (n.input(name, r.normal(size, 5)) for name, size in zip("ABC", (2, 3, 4)))
    pair = n("SequenceConstruct@2", a, b)
    n.case("construct", *contents(pair), n("SequenceLength@2", pair), tolerance=EXACT)
    n.case("insert_last", *contents(n("SequenceInsert@2", pair, c)), tolerance=EXACT)
    three = n("SequenceInsert@2", pair, c, position(-1))
    n.case("insert_and_join", n("ConcatFromSequence@2", three, axis=-2), tolerance=EXACT)
    n.case("erase_last", *contents(n("SequenceErase@2", three)), tolerance=EXACT)
    n.case("erase_first", *contents(n("SequenceErase@2", pair, position(0))), tolerance=EXACT)
    n.case("at", n("SequenceAt@2", pair, position(-2)), tolerance=EXACT)

    x = n.input("X", r.ints(-99, 99, 2, 7, 3, dtype="i2"))
    n.case("split_by_list", *contents(n("SplitToSequence@2", x, [4, 0, 3], axis=1)))
    n.case("split_by_size", *contents(n("SplitToSequence@2", x, 3, axis=-2)))
    slices = n("SplitToSequence@2", x, axis=1, keepdims=0)
    n.case("split_and_stack", n("ConcatFromSequence@2", slices, axis=-1, new_axis=1))

    held = n("Optional@2", a)
    results = n("OptionalHasElement@2", held), n("OptionalGetElement@2", held)
    n.case("optional", *results, tolerance=EXACT)
    nothing = n("SequenceConstruct@2", optional=1, none=1)
    n.case("no_value", n("OptionalHasElement@2", nothing))

    n.refuses("a position past the end", "SequenceAt@2", "Y", pair, position(2))
    n.refuses("shapes that do not fit", "ConcatFromSequence@2", "Y", pair, axis=1)
    n.refuses("the value of none", "OptionalGetElement@2", "Y", nothing)


def strings(n: Net) -> None:
    r = n.draw

    def text(name: str, numbers: Any) -> Blob:
        return n("FormatNumbers@2", n.input(name, numbers))

    def ranks(words: Blob) -> Blob:
        return n.several("NumberStrings@2", "list ranks", words)[1]

    special = f32(np.nan, np.inf, -np.inf, 3e38, -1e-30)
    floats = text("X", np.concatenate([r.normal(9, std=100), special]).reshape(2, 7))
    n.case("floats_and_back", n("ParseNumbers@2", floats, to="float32"), tolerance=EXACT)
    integers = text("X", r.ints(-(2**62), 2**62, 3, 5, dtype="i8"))
    n.case("integers_and_back", n("ParseNumbers@2", integers, to="int64"))

    left, right = text("A", r.ints(-99, 99, 3, 1)), text("B", r.ints(0, 999, 5))
    n.case("concat", n("ParseNumbers@2", n("StringConcat@2", left, right), to="int64"))
    digits = text("X", r.shuffled([10203, 7, 5006, 120, 30405060, 99]).reshape(2, 3))
    n.case("match", n("RegexFullMatch@2", digits, pattern="([1-9]0)+[1-9]?"))
    for name, most in (("split", -1), ("split_once", 1)):
        parts, counts = n.several(
            "StringSplit@2", "parts counts", digits, delimiter="0", maxsplit=most
        )
        n.case(name, ranks(parts), counts)

    # The only letters at hand are those of NaN and INF.
    words = text("X", f32(np.nan, 1.5, np.inf, -np.inf, np.nan)[None])
    lower = n("StringNormalizer@2", words, stopwords=["nan"], case_change_action="LOWER")
    n.case("normalize", n("RegexFullMatch@2", lower, pattern="-?inf"))
    args: dict[str, Any] = {"is_case_sensitive": 1, "case_change_action": "UPPER"}
    upper = n("StringNormalizer@2", words, stopwords=["nan", "INF"], **args)
    n.case("normalize_by_case", n("RegexFullMatch@2", upper, pattern="NAN"))

    listed, *numbers = n.several("NumberStrings@2", "list a b", left, right)
    n.case("number", *numbers)
    chosen = n("LookUpStrings@2", listed, numbers[1])
    n.case("look_up", n("ParseNumbers@2", chosen, to="int32"))

    n.refuses(
        "what is no number", "ParseNumbers@2", "Y", n("StringConcat@2", words, words), to="float32"
    )
    n.refuses("a malformed pattern", "RegexFullMatch@2", "Y", digits, pattern="(")
    n.refuses("numbers for strings", "StringSplit@2", "parts counts", n.input("X", r.normal(3)))


def collectives(n: Net) -> None:
    """A net is one rank, so its world has no other."""
    world, x = n("CreateCommonWorld"), n.input("X", n.draw.normal(3, 7))
    for kind in ("Allreduce", "Reduce", "Allgather", "ReduceScatter"):
        n.case(kind, n(kind, world, x), tolerance=COPIED)
    barrier = n.several("Barrier", "", world)
    n.case("Broadcast", *barrier, *n.several("Broadcast", "X", world, x), tolerance=COPIED)
    rows = n.input("X", RowSparse((5, 3), i64(1, 4), n.draw.normal(2, 3)))
    n.case("SparseAllgather", n("SparseAllgather", world, rows), tolerance=COPIED)
    bucket = world, x, n.input("X2", n.draw.normal(5))
    start = n.several("StartAllreduce", "", *bucket, bucket=1)
    sums = n.several("FinishAllreduce", "Y Y2", *bucket, bucket=1)
    n.case("bucket", *start, *sums, tolerance=COPIED)
    n.refuses("a root that is no rank", "Reduce", "Y", world, x, root=1)
    n.refuses("a tensor for a world", "Allreduce", "Y", x, x)


def control(n: Net) -> None:
    def branch(kind: str) -> dict[str, Any]:
        return {"ops": [{"type": kind, "inputs": ["A", "B"], "outputs": ["Y"]}]}

    a, b = n.input("A", n.draw.normal(3, 7)), n.input("B", n.draw.normal(7))
    args = {"then_net": branch("Sub"), "else_net": branch("Mul")}
    for name, value in (("then", True), ("else", False)):
        inputs = n.input("condition", np.array(value)), a, b
        y = n.several("If", "Y", *inputs, by=lambda c, a, b, **_: a - b if c else a * b, **args)
        n.case(name, *y, tolerance=TIGHT)
    n.refuses("a condition that is no bool", "If", "Y", n.input("condition", i32(1)), a, b, **args)


def state(n: Net) -> None:
    counter = n.input("iter", i64(2**40 + n.draw.size()))
    n.case("AtomicIter", *n.several("AtomicIter", "iter", n("CreateMutex"), counter))
    n.refuses("a tensor for a mutex", "AtomicIter", "iter", n.input("X", i32(0)), counter)

    x = n.input("X", n.draw.normal(2, 3, 7, 4))
    kept = n.several("WriteState@2", "store extent", x)
    n.case("written_and_read", kept[1], n("ReadState@2", *kept), tolerance=EXACT)
    extent = n.input("extent", np.zeros((2, 3, 5, 4, 0), "u1"))
    n.case("room_to_spare", n("ReadState@2", x, extent), tolerance=EXACT)
    extent = n.input("extent", np.zeros((2, 3, 8, 4, 0), "u1"))
    n.refuses("an extent beyond the store", "ReadState@2", "Y", x, extent)


def files(n: Net) -> None:
    """A case touches no file, so these can only be refused."""
    x = n.input("X", n.draw.normal(3))
    n.refuses("another kind of database", "Load", "Y", db="weights", db_type="leveldb")
    n.refuses("a name stored twice", "Save", "", x, x, db="weights", db_type="minidb")


def random_fills(n: Net) -> None:
    """Devices have other streams, so the cases hold what is true of every one."""

    def fill(kind: str, mean: float, shape: list[int], /, **args: Any) -> Blob:
        return n(kind, by=lambda **_: np.full(shape, mean), shape=shape, **args)

    low, deviation = n.draw.number(-3, -1), n.draw.number(0.5, 2)
    shape = [50, 20, 30]
    # The mean, the variance, a bound on the distance from the mean, and the attributes.
    laws: dict[str, tuple[float, float, float, dict[str, Any]]] = {
        "UniformFill": (low + 2.5, 25 / 12, 2.5, {"min": low, "max": round(low + 5, 3)}),
        "UniformIntFill": (1, 2, 2, {"min": -1, "max": 3}),
        "GaussianFill": (low, deviation**2, 7 * deviation, {"mean": low, "std": deviation}),
        "XavierFill": (0, 1 / 600, math.sqrt(3 / 600), {}),
        "MSRAFill": (0, 2 / 1500, 7 * math.sqrt(2 / 1500), {}),
    }
    for kind, (mean, variance, bound, args) in laws.items():
        y = fill(kind, float(mean), shape, **args)
        unit = (n("Cast", y, to=1) - float(mean)) / math.sqrt(variance)
        first = n("ReduceMean", unit, by=lambda *_, **__: np.float64(0), keepdims=0)
        second = n("ReduceMean", n("Sqr", unit), by=lambda *_, **__: np.float64(1), keepdims=0)
        # Six standard errors of the second moment of 30,000 normal numbers.
        n.case(f"{kind}_moments", first, second, tolerance=Tolerance(0.0, 0.05))
        distance = n("Abs", n("Cast", y, to=1) - float(mean))
        within = n("ReduceMax", distance, by=lambda *_, **__: np.float64(0), keepdims=0)
        n.case(f"{kind}_bound", within, tolerance=Tolerance(0.0, round(bound * 1.001, 5)))

    like = n.input("X", n.draw.normal(3, 7))
    for kind, value, args in (
        ("UniformIntFill", np.int32(-4), {"min": -4, "max": -4}),
        ("GaussianFill", low, {"mean": low, "std": 0.0}),
    ):
        y = n(kind, like, by=lambda x, value=value, **_: np.full(x.shape, value), **args)
        n.case(f"{kind}_of_one_value", y, tolerance=COPIED)
    n.refuses("bounds in the wrong order", "UniformIntFill", "Y", shape=[3], min=2, max=1)
    n.refuses("a vector", "MSRAFill", "Y", shape=[3])


FILES = {
    fill.__name__: fill
    for fill in (collectives, control, files, random_fills, sequences, state, strings)
}
