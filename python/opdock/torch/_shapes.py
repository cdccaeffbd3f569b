"""The outputs' types for inputs whose sizes may be symbols.

An operator's inference takes numbers, and unknown sizes. Hiding one symbol after another shows
which of them an output's size depends on. A formula in those is then fitted to the inference's
answers, and kept only if it gives all its answers for a wide range of sizes.
"""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch

from opdock import _native
from opdock._errors import Error

UNKNOWN = -1
STEP = 64 * math.lcm(*range(1, 17))  # a multiple of every usual stride
GUESS = 5040  # for a size that depends on data; many numbers divide it
LARGEST_DIVISOR = 1024

Point = dict[str, int]  # symbols that it leaves out are unknown
Types = list[tuple[str, list[int]]]
Size = Callable[[Point], int | None]  # None where the inference refuses
Formula = Callable[[Mapping[str, Any]], Any]


def output_types(
    operator: _native.Operator,
    inputs: Sequence[torch.Tensor],
    keywords: dict[str, Any],
    new_size: Callable[[], Any],
) -> list[tuple[torch.dtype, list[Any]]]:
    """A size that depends on data, or that no formula gives, comes from `new_size`."""
    inference = _Inference(operator, inputs, keywords)
    start, types = inference.first_answer()

    def symbolic(output: int, axis: int) -> Any:
        def size(point: Point) -> int | None:
            answer = inference.ask(point)
            shape = answer[output][1] if answer else []
            return shape[axis] if len(shape) == len(types[output][1]) else None

        if size(start) == UNKNOWN:
            return new_size()
        point = _fewest_symbols(size, start)
        formula = _fit(size, point, inference.from_data) if point else lambda _: size(point)
        return formula(inference.symbols) if formula else new_size()

    return [
        (getattr(torch, dtype), [symbolic(output, axis) for axis in range(len(shape))])
        for output, (dtype, shape) in enumerate(types)
    ]


class _Inference:
    """One call's inference, as a function of the symbols' values."""

    def __init__(
        self, operator: _native.Operator, inputs: Sequence[torch.Tensor], keywords: dict[str, Any]
    ) -> None:
        self.operator, self.keywords = operator, keywords
        self.symbols: dict[str, Any] = {}
        self.inputs = [
            (str(x.dtype).removeprefix("torch."), [self._name(size) for size in x.shape])
            for x in inputs
        ]
        self.from_data = [name for name, size in self.symbols.items() if size.node.hint is None]
        self.answers: dict[frozenset[tuple[str, int]], Types | None] = {}

    def _name(self, size: Any) -> int | str:
        if isinstance(size, int) or size.node.expr.is_number:
            return int(size)
        self.symbols[str(size)] = size
        return str(size)

    def _infer(self, point: Point) -> Types:
        types = [
            (dtype, [point.get(size, UNKNOWN) if isinstance(size, str) else size for size in shape])
            for dtype, shape in self.inputs
        ]
        return self.operator._infer(types, **self.keywords)

    def ask(self, point: Point) -> Types | None:
        key = frozenset(point.items())
        if key not in self.answers:
            try:
                self.answers[key] = self._infer(point)
            except Error:
                self.answers[key] = None
        return self.answers[key]

    def first_answer(self) -> tuple[Point, Types]:
        """For the sizes of the example that is being traced. A mistake in those raises."""
        known = {n: int(s.node.hint) for n, s in self.symbols.items() if n not in self.from_data}
        # The guesses differ, so that nothing rests on their being equal.
        guessed = known | {name: GUESS * (i + 1) for i, name in enumerate(self.from_data)}
        answer = self.ask(guessed)
        return (guessed, answer) if answer else (known, self._infer(known))


def _fewest_symbols(size: Size, point: Point) -> Point:
    expected = size(point)
    for name in reversed(list(point)):
        rest = {other: value for other, value in point.items() if other != name}
        if size(rest) == expected:
            point = rest
    return point


def _fit(size: Size, point: Point, from_data: list[str]) -> Formula | None:
    samples = [(p, y) for p in _trial_points(point, from_data) if (y := size(p)) is not None]
    for formula in (_linear(size, point), _product(size, point)):
        if formula and all(formula(p) == y for p, y in samples):
            return formula
    return None


def _trial_points(point: Point, from_data: list[str]) -> Iterator[Point]:
    yield point
    for name, value in point.items():
        least = 0 if name in from_data else 2  # PyTorch traces anew for an input of size 0 or 1
        values = [*range(least, 34), *range(value + 1, value + 9)]
        values += [n for bits in range(1, 32, 2) for n in (2**bits + 1, value << bits)]
        yield from (point | {name: n} for n in values)
    generator = random.Random(0)
    for _ in range(16):
        yield {name: value * generator.randint(1, 50) for name, value in point.items()}


def _linear(size: Size, point: Point) -> Formula | None:
    """(a x + b y + ... + offset) // divisor, as for concatenation, padding and windows."""
    first, slopes = size(point), {}
    for name, value in point.items():
        far = size(point | {name: value + STEP})
        if first is None or far is None:
            return None
        slopes[name] = Fraction(far - first, STEP)
    divisor = math.lcm(*(slope.denominator for slope in slopes.values()))
    if divisor > LARGEST_DIVISOR:
        return None

    def total(sizes: Mapping[str, Any]) -> Any:
        return sum(int(slope * divisor) * sizes[name] for name, slope in slopes.items())

    near = [point | {name: value + i} for name, value in point.items() for i in range(divisor)]
    offset = max(divisor * y - total(p) for p in near if (y := size(p)) is not None)
    return lambda sizes: (total(sizes) + offset) // divisor


def _product(size: Size, point: Point) -> Formula | None:
    """factor x y ..., as for flattening. A symbol may stand in it several times."""
    first, names = size(point), []
    for name, value in point.items():
        doubled = size(point | {name: 2 * value})
        if not first or not doubled or not value:
            return None
        names += [name] * ((doubled // first).bit_length() - 1)
    factor = Fraction(first or 0, math.prod(point[name] for name in names))
    return lambda sizes: factor.numerator * math.prod(sizes[n] for n in names) // factor.denominator
