"""The optimizers that are fused with a lookup's gradient. Their source is the unfused pair."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np
from common import (
    DEFAULT,
    Args,
    Array,
    Arrays,
    Case,
    Draw,
    Family,
    Reference,
    RowSparse,
    Tolerance,
    changed,
    f32,
    i32,
)

from . import mxnet_rules, optimizer, segment

FAMILY = Family("fused")

SCALARS = ("lr", "iter")
CAFFE2 = {op.name: op for op in optimizer.FAMILY.operators}


class Rule(NamedTuple):
    """A dense optimizer."""

    reference: Reference
    outputs: str
    inputs: Callable[..., Arrays]  # from a Draw and the weight's shape
    settings: Callable[[Draw], Args]
    tolerance: Tolerance = DEFAULT


def of_caffe2(name: str, inputs: Callable[..., Arrays], settings: Callable[[Draw], Args]) -> Rule:
    return Rule(CAFFE2[name].reference, CAFFE2[name].outputs, inputs, settings)


def of_mxnet(name: str) -> Rule:
    return Rule(
        mxnet_rules.FORMULAS[name],
        f"weight {mxnet_rules.OPTIMIZERS[name][0]}",
        lambda r, *shape: mxnet_rules.inputs(r, name, *shape),
        lambda r: mxnet_rules.tuned(r, name),
        mxnet_rules.HALF if name.startswith("mp_") else DEFAULT,
    )


def drawn(names: str) -> Callable[..., Arrays]:
    def inputs(r: Draw, *shape: int) -> Arrays:
        def draw(name: str) -> Array:
            if name == "lr":
                return f32(-r.number(0.1, 0.5))
            return r.nonzero(*shape) if name in ("param", "grad") else r.uniform(0.1, 2, *shape)

        return {name: draw(name) for name in names.split()}

    return inputs


def shares(names: str) -> Callable[[Draw], Args]:
    return lambda r: {name: r.number(0.2, 0.8) for name in names.split()}


WHOLE_TENSOR_RULES = {
    "MomentumSGD": of_caffe2("MomentumSGD", drawn("grad moment lr"), shares("momentum")),
    "MomentumSGDUpdate": of_caffe2(
        "MomentumSGDUpdate", drawn("grad moment lr param"), shares("momentum")
    ),
    "RmsProp": of_caffe2("RmsProp", drawn("grad squares moment lr"), shares("decay momentum")),
    "Adagrad": of_caffe2("Adagrad", drawn("param moment grad lr"), shares("epsilon weight_decay")),
    "Adadelta": of_caffe2("Adadelta", drawn("param squares deltas grad lr"), shares("decay")),
    "Adam": of_caffe2(
        "Adam", lambda r, *shape: optimizer.adam_inputs(r, None, *shape), optimizer.adam_args
    ),
    "Ftrl": of_caffe2(
        "Ftrl", lambda r, *shape: optimizer.ftrl_inputs(r, None, *shape), optimizer.ftrl_args
    ),
    **{name: of_mxnet(name) for name in mxnet_rules.OPTIMIZERS},
}


def input_names(name: str) -> list[str]:
    return list(WHOLE_TENSOR_RULES[name].inputs(Draw(0, name), 1))


def on_table(name: str) -> Reference:
    """That optimizer with a row-sparse gradient."""
    rule, names = WHOLE_TENSOR_RULES[name], input_names(name)

    def reference(*inputs: Any, lazy_update: int = 1, **args: Any) -> tuple[Any, ...]:
        old = dict(zip(names, inputs))
        rows = old["grad"].indices
        results = rule.reference(*{**old, "grad": old["grad"].dense()}.values(), **args)
        new = dict(zip(rule.outputs.split(), results if isinstance(results, tuple) else [results]))
        if not lazy_update:
            return tuple(new.values())
        return tuple(
            RowSparse(y.shape, rows, y[rows]) if key == "grad" else changed(old[key], rows, y[rows])
            for key, y in new.items()
        )

    return reference


def with_table_gradient(name: str, *inputs: Array, mean: int = 0, **args: Any) -> Any:
    *own, indices, lengths = inputs
    at = input_names(name).index("grad")
    gradient = segment.table_gradient(
        own[1 if at == 0 else 0], indices, lengths, own[at], mean=mean
    )
    return on_table(name)(*own[:at], gradient, *own[at + 1 :], **args)


def bags(r: Draw, dtype: Any = np.int32) -> Arrays:
    """Four bags of a table of five rows. One is empty, a row is read thrice, and the last never."""
    return {"indices": r.repeated(4, 6, dtype), "lengths": r.shuffled([2, 0, 1, 3])}


def refusals(inputs: Arrays, args: Args) -> Iterator[Case]:
    beyond = {**inputs, "indices": changed(inputs["indices"], -1, 5)}
    yield Case("index_too_large", beyond, args, error=segment.OUT_OF_RANGE)
    yield Case("lengths", {**inputs, "lengths": i32(2, 2, 2, 1)}, args, error=segment.LENGTHS_SUM)


def table_cases(rule: Rule, r: Draw) -> Iterator[Case]:
    def step(width: int, dtype: Any = np.int32) -> Arrays:
        return {**rule.inputs(r, 5, width), "grad": r.nonzero(4, width), **bags(r, dtype)}

    yield Case("lazy_sum", step(7), {**rule.settings(r), "lazy_update": 1})
    args = {**rule.settings(r), "lazy_update": 0, "mean": 1}
    yield Case("standard_mean", step(3, np.int64), args)
    yield from refusals(step(1), args)


def with_slices(name: str, at: int, *inputs: Array, mean: int = 0, **args: Any) -> Any:
    """`at` is the gradient's position."""
    *own, lengths = inputs
    rows = segment.slice_gradient(own[at], lengths, mean=bool(mean))
    return CAFFE2[name].reference(*own[:at], rows, *own[at + 1 :], **args)


def slice_cases(name: str, names: list[str], r: Draw) -> Iterator[Case]:
    rule = WHOLE_TENSOR_RULES[name.split("Sparse")[1]]

    def step(width: int, dtype: Any = np.int32) -> Arrays:
        values = {**rule.inputs(r, 5, width), "grad": r.nonzero(4, width), **bags(r, dtype)}
        if name.startswith("RowWise"):
            values["moment"] = values["moment"][:, 0].copy()
        return {key: values[key] for key in [*names, "lengths"]}

    yield Case("sum", step(7), rule.settings(r))
    yield Case("mean", step(3, np.int64), {**rule.settings(r), "mean": 1})
    yield from refusals(step(1), rule.settings(r))


def add(name: str, reference: Reference, rule: Rule, cases: Callable[[Draw], Any]) -> None:
    # The step has a row for each index, so it cannot replace a gradient with one for each bag.
    outputs = rule.outputs.replace("grad", "step")
    defaults = {"outputs": outputs, "tolerance": rule.tolerance, "in_caffe2": False}
    FAMILY.operator(name, reference, **defaults)(cases)


def add_all() -> None:
    for name, rule in WHOLE_TENSOR_RULES.items():
        if name not in ("MomentumSGD", "RmsProp"):  # they take no weight
            reference = partial(with_table_gradient, name)
            add(f"{name}FusedWithTableGradient", reference, rule, partial(table_cases, rule))
    for name in (name for name in CAFFE2 if "Sparse" in name):
        whole = name.split("Sparse")[1]
        names = input_names(whole)
        names.insert(names.index("grad") or len(names), "indices")
        reference = partial(with_slices, name, names.index("grad"))
        cases = partial(slice_cases, name, names)
        add(f"{name}FusedWithSparseLengthsSumGradient", reference, WHOLE_TENSOR_RULES[whole], cases)


add_all()
