"""Writes a net down while it computes that net's results."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Mapping

import encode
import numpy as np
from common import DEFAULT, Draw, Reference, RowSparse, Tolerance, retyped


@dataclass(eq=False)
class Step:
    op: dict[str, Any]
    reads: list[Blob]


@dataclass(eq=False)
class Blob:
    """Its floats are float64, whatever they are in the net."""

    net: Net
    name: str
    value: Any
    step: Step | None = None
    given: Any = None  # what is fed, if no step makes it
    is_constant: bool = False

    def __add__(self, other: Any) -> Blob:
        return self.net("Add", self, other)

    def __sub__(self, other: Any) -> Blob:
        return self.net("Sub", self, other)

    def __mul__(self, other: Any) -> Blob:
        return self.net("Mul", self, other)

    def __truediv__(self, other: Any) -> Blob:
        return self.net("Div", self, other)


class Net:
    """The cases of one file. Each holds only the steps that its results need."""

    def __init__(self, name: str, seed: int, references: Mapping[str, Reference]) -> None:
        self.name, self.references = name, references
        self.draw = Draw(seed, name)
        self.lines: list[str] = []
        self._steps: list[Step] = []
        self._names = 0

    def input(self, name: str, given: Any) -> Blob:
        wide = retyped(retyped(given, np.float16, np.float64), np.float32, np.float64)
        return Blob(self, name, wide, given=given)

    def constant(self, name: str, given: Any) -> Blob:
        blob = self.input(name, given)
        blob.is_constant = True
        return blob

    def __call__(self, kind: str, /, *operands: Any, **args: Any) -> Blob:
        """An operator with one output. Operands other than blobs become constants."""
        return self.several(kind, self._fresh(kind.split("@")[0].lower()), *operands, **args)[0]

    def several(
        self, kind: str, names: str, /, *operands: Any, by: Reference | None = None, **args: Any
    ) -> list[Blob]:
        """An operator with these outputs. Without any, a nameless blob stands for its effect."""
        reads = [x if isinstance(x, Blob) else self._literal(x) for x in operands]
        op = {"type": kind, "inputs": [x.name for x in reads], "outputs": names.split()}
        step = Step({**op, "args": args} if args else op, reads)
        self._steps.append(step)
        results = (by or self.references[kind])(*(x.value for x in reads), **args)
        values = results if isinstance(results, tuple) else (results,)
        return [Blob(self, name, values[i], step) for i, name in enumerate(names.split() or [""])]

    def case(
        self, name: str, /, *results: Blob, tolerance: Tolerance = DEFAULT, dtype: Any = np.float32
    ) -> None:
        """Adds a case, whose float results have that dtype."""
        outputs = {y.name: retyped(_tensor(y.value), np.float64, dtype) for y in results if y.name}
        self._add(name, "composed", results, outputs=encode.tensors(outputs), **tolerance._asdict())

    def refuses(self, reason: str, kind: str, names: str, /, *operands: Any, **args: Any) -> None:
        """Adds a case that must be refused for the sake of this, its last operator."""
        results = self.several(kind, names, *operands, by=lambda *_, **__: (None,) * 9, **args)
        self._add("refuses_" + reason.replace(" ", "_"), "contract", results, error=reason)

    def _add(self, name: str, source: str, results: Any, **rest: Any) -> None:
        blobs = list(results)
        for blob in blobs:
            blobs += [x for x in blob.step.reads if x not in blobs] if blob.step else []
        ops = [step.op for step in self._steps if any(x.step is step for x in blobs)]
        inputs = [x for x in dict.fromkeys(reversed(blobs)) if x.step is None]
        assert len({x.name for x in inputs}) == len(inputs), "two inputs have one name"
        constants = [x.name for x in inputs if x.is_constant]
        record = {
            "name": f"{self.name}/{name}",
            "source": source,
            **({"op": ops[0]} if len(ops) == 1 and not constants else {"net": ops}),
            **({"constants": constants} if constants else {}),
            "inputs": encode.tensors({x.name: x.given for x in inputs}),
            **rest,
        }
        self.lines.append(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n")

    def _literal(self, value: Any) -> Blob:
        array = np.float32(value) if isinstance(value, float) else value
        return self.constant(self._fresh("c"), np.asarray(array))

    def _fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"


def _tensor(value: Any) -> Any:
    return value if isinstance(value, RowSparse) else np.asarray(value)
