"""Writes the examples' cases.jsonl. Needs share/opdock/python (or sdk/python) in PYTHONPATH."""

from __future__ import annotations

from itertools import combinations
from pathlib import Path
from typing import Iterator

import numpy as np
from opdock_cases import Array, case, refusal


def values(*shape: int) -> Array:
    """Seeded, and away from 0, where Relu and Abs have no slope."""
    draw = np.random.default_rng(shape)
    return (draw.uniform(0.1, 1.5, shape) * draw.choice([-1, 1], shape)).round(2)


MATRIX = {"X": values(3, 11)}


def running_sum() -> Iterator[str]:
    def sums(x: Array, backwards: int) -> Array:
        return x[..., ::-1].cumsum(-1)[..., ::-1] if backwards else x.cumsum(-1)

    op = "example::RunningSum"
    for backwards, way in enumerate(["forwards", "backwards"]):
        args = {"backwards": backwards}
        yield case(f"RunningSum/{way}", op, sums, MATRIX, args=args, gradients=["X"])
    yield refusal("RunningSum/scalar", op, "a scalar has no axis", {"X": 1.0})


def interactions() -> Iterator[str]:
    def pairs(x: Array, v: Array) -> Array:
        terms = [np.outer(x[:, i], v[i]) for i in range(len(v))]
        return np.sum([a * b for a, b in combinations(terms, 2)], axis=0)

    def slopes(x: Array, v: Array, dy: Array) -> Array:
        return x.T @ (dy * (x @ v)) - v * ((x * x).T @ dy)

    x = values(4, 7)
    x[2] = x[:, 1] = x[:, 5] = x[0, 3] = 0  # an empty example, and features that none has
    inputs = {"X": x, "V": values(7, 3)}
    op = "example::Interactions"
    for storage, of_gradient in [("dense", "dense"), ("csr", "row_sparse")]:
        stored = {"X": storage}
        yield case(f"Interactions/{storage}", op, pairs, inputs, storage=stored, gradients=["V"])
        yield case(
            f"InteractionsGradient/{storage}",
            f"{op}Gradient",
            slopes,
            {**inputs, "dY": values(4, 3)},
            outputs=["dV"],
            storage={**stored, "dV": of_gradient},
        )
    yield refusal("Interactions/few_rows", op, "V lacks a feature", {"X": x, "V": values(6, 3)})


def lion() -> Iterator[str]:
    def step(
        param: Array, moment: Array, grad: Array, lr: Array, lazy_update: int, **settings: float
    ) -> tuple[Array, Array]:
        beta1, beta2, decay = (settings[key] for key in ["beta1", "beta2", "weight_decay"])
        moves = grad.any(axis=1, keepdims=True) | (lazy_update == 0)
        direction = np.sign(beta1 * moment + (1 - beta1) * grad)
        return (
            np.where(moves, param - lr * (direction + decay * param), param),
            np.where(moves, beta2 * moment + (1 - beta2) * grad, moment),
        )

    param, moment, grad = values(3, 5, 7)
    grad[[1, 4]] = 0
    inputs = {"param": param, "moment": moment, "grad": grad, "lr": np.array([0.1])}
    op, outputs = "example::Lion", ["param", "moment"]
    for name, is_lazy, sparse in [
        ("dense", 0, []),
        ("lazy", 1, ["grad"]),
        ("standard", 0, ["grad"]),
        ("sparse_weights", 1, ["param", "moment", "grad"]),
    ]:
        args = {"beta1": 0.7, "beta2": 0.9, "weight_decay": 0.2, "lazy_update": is_lazy}
        storage = dict.fromkeys(sparse, "row_sparse")
        yield case(f"Lion/{name}", op, step, inputs, outputs=outputs, args=args, storage=storage)
    short = {**inputs, "moment": moment[:3]}
    yield refusal("Lion/short_moment", op, "the moment lacks rows", short, outputs=outputs)


def whole_powers() -> Iterator[str]:
    for power in range(3, 7):
        args = {"exponent": float(power)}
        yield case(f"Pow/whole_{power}", "Pow", lambda x, exponent: x**exponent, MATRIX, args=args)


def minimal_device() -> Iterator[str]:
    yield case("Relu/minimal", "Relu", lambda x: np.maximum(x, 0), MATRIX, gradients=["X"])
    inputs = {"Y": np.maximum(values(13), 0), "dY": values(13, 1).ravel()}
    yield case(
        "ReluGradient/minimal", "ReluGradient", lambda y, dy: dy * (y > 0), inputs, outputs=["dX"]
    )


def subgraph_device() -> Iterator[str]:
    op, args = "fuser::Chain", {"source": "Abs Negative Exp"}
    yield case("Chain/three", op, lambda x, source: np.exp(-np.abs(x)), MATRIX, args=args)
    yield refusal("Chain/unknown", op, "Sin is not compiled", MATRIX, args={"source": "Abs Sin"})
    yield case("Tanh/claimed", "Tanh", np.tanh, MATRIX)


def rust_reverse() -> Iterator[str]:
    op = "example::Reverse"
    yield case("Reverse/matrix", op, lambda x: x[..., ::-1], MATRIX, gradients=["X"])
    yield refusal("Reverse/scalar", op, "a scalar has no axis", {"X": 1.0})


if __name__ == "__main__":
    devices = [minimal_device, subgraph_device]
    for example in [running_sum, interactions, lion, whole_powers, rust_reverse, *devices]:
        file = Path(__file__).parent / example.__name__ / "cases.jsonl"
        file.write_text("".join(f"{line}\n" for line in example()))
