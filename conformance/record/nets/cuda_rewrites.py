"""Nets for the rewrites that fire only on CUDA. A function has its rewrite's name."""

from __future__ import annotations

from typing import Any

from common import LOOSE
from families import fused

from .builder import Blob, Net


def operands(n: Net, values: dict[str, Any], k: int, shared: dict[str, Blob]) -> dict[str, Blob]:
    """Of update `k`. All have one rate and one counter."""
    return {
        name: shared.setdefault(name, n.input(name, value))
        if name in fused.SCALARS
        else n.input(f"{name}{k}", value)
        for name, value in values.items()
    }


def numbered(names: str, k: int) -> str:
    return " ".join(f"{name}{k}" for name in names.split())


def merge_updates(n: Net) -> None:
    for kind, rule in fused.WHOLE_TENSOR_RULES.items():
        args = rule.settings(n.draw)
        shared: dict[str, Blob] = {}
        results = []
        for k, shape in enumerate([(2, 3), (5,)]):
            inputs = operands(n, rule.inputs(n.draw, *shape), k, shared).values()
            outputs = numbered(rule.outputs, k)
            results += n.several(kind, outputs, *inputs, by=rule.reference, **args)
        n.case(kind, *results, tolerance=rule.tolerance)


def update_tables(n: Net, kind: str, mean: int) -> None:
    """Two tables, by a whole optimizer on a row-sparse gradient, or by a sparse one on slices."""
    r, whole = n.draw, kind.split("Sparse")[-1]
    rule = fused.WHOLE_TENSOR_RULES[whole]
    args = rule.settings(r)
    # With the same bags, a bad one is refused before either table has changed.
    indices, lengths = (n.input(*item) for item in fused.bags(r).items())
    shared: dict[str, Blob] = {}
    results = []
    for k, width in enumerate([3, 4]):
        values = {**rule.inputs(r, 5, width), "grad": r.nonzero(4, width)}
        own = operands(n, values, k, shared)
        outputs = numbered(rule.outputs, k).replace("grad", "step")
        if kind == whole:
            table = own.get("param") or own["weight"]
            own["grad"] = n(
                "SparseLengthsTableGradient", table, indices, lengths, own["grad"], mean=mean
            )
            by = fused.on_table(kind)
            new = n.several(kind, outputs, *own.values(), by=by, lazy_update=1, **args)
        else:
            gradient = f"SparseLengthsIndicesInGradient{'Mean' if mean else 'Sum'}Gradient"
            own["grad"] = n(gradient, own["grad"], lengths, indices)
            inputs = list(own.values())
            inputs.insert(list(own).index("grad") or len(own), indices)
            new = n.several(kind, outputs, *inputs, **args)
        results += [y for y in new if not y.name.startswith("step")]
    n.case(kind, *results, tolerance=rule.tolerance)


def merge_tables(n: Net) -> None:
    r = n.draw
    for kind in ("SparseLengthsSum", "SparseLengthsMean"):
        tables = [{"table": r.normal(5, width), **fused.bags(r)} for width in (3, 8, 1)]
        n.case(kind, *(n(kind, *operands(n, own, k, {}).values()) for k, own in enumerate(tables)))
    whole = [
        kind
        for kind in fused.WHOLE_TENSOR_RULES
        if kind not in ("MomentumSGD", "RmsProp") and not kind.startswith("mp_")
    ]
    sparse = [kind for kind in fused.CAFFE2 if kind.startswith("Sparse")]
    for number, kind in enumerate(whole + sparse):
        update_tables(n, kind, number % 2)


def fuse_epilogues(n: Net) -> None:
    r = n.draw
    x, w = n.input("X", r.normal(2, 3, 5, 6)), n.constant("W", r.normal(4, 3, 3, 3, std=0.5))
    y = n("Conv", x, w, n.constant("bias", r.normal(4)), kernel=3, pad=1)
    n.case("convolution", n("Relu", y), tolerance=LOOSE)
    residual = n.input("residual", r.normal(*y.value.shape))
    n.case("residual", n("Relu", n("Sum", residual, y)), tolerance=LOOSE)

    x, bias = n.input("X", r.normal(3, 7)), n.constant("bias", r.normal(5))
    n.case("fc", n("Relu", n("FC", x, n.constant("W", r.normal(5, 7)), bias)))
    n.case("gelu", n("Gelu", n("MatMul@2", x, n.constant("W", r.normal(7, 5))) + bias))


FILES = {f"cuda.{fill.__name__}": fill for fill in (fuse_epilogues, merge_tables, merge_updates)}
