"""PyTorch's optimizers on opdock's kernels, with the same arguments and the same `state_dict`.

Each takes dense and sparse gradients. With `fused=True`, the gradient of an
`opdock.torch.EmbeddingBag` that has `sparse=True` is summed and applied in one pass.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from opdock._operators import find, ops
from opdock._values import Array
from opdock.torch._deferred import BagGradients, DeferredGradient, joined
from opdock.torch._tensors import (
    HUGE_PAGE,
    Elements,
    elements,
    filled,
    is_compiling,
    require_float32,
    run,
    to_torch,
)

__all__ = ["SGD", "Adagrad", "Adam", "AdamW"]

Gradient: TypeAlias = Tensor | BagGradients
Group = dict[str, Any]

_UNSUPPORTED = ("amsgrad", "capturable", "differentiable", "foreach")


class _Optimizer(torch.optim.Optimizer):
    """Stands before one of PyTorch's classes, which keeps the settings and the state."""

    def __init__(self, params: Any, *args: Any, fused: bool | None = None, **kwargs: Any) -> None:
        self._is_fused = bool(fused)
        self._deferred: list[DeferredGradient] = []
        super().__init__(params, *args, **kwargs)
        self._adopt_state()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_is_fused": self._is_fused}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` ends here too."""
        super().__setstate__(state)
        for group in self.param_groups:
            # These two say only how PyTorch has computed the state.
            group.update({**self.defaults, **group, "foreach": None, "fused": None})
        self._adopt_groups()
        self._adopt_state()

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._adopt_groups()
        except (NotImplementedError, TypeError):
            self.param_groups.pop()
            raise

    def zero_grad(self, set_to_none: bool = True) -> None:
        for deferred in self._deferred:
            deferred.clear()
        super().zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        (torch.compiler.disable(self._step) if is_compiling() else self._step)()
        return loss

    def _adopt_groups(self) -> None:
        for group in self.param_groups:
            _check(group)
        parameters = [p for group in self.param_groups for p in group["params"]]
        tables = [p for p in parameters if self._is_fused and p.dim() == 2]
        self._deferred = [DeferredGradient.start(table) for table in tables]

    def _adopt_state(self) -> None:
        for state in self.state.values():
            for name, value in list(state.items()):
                if name != "step" and torch.is_tensor(value):
                    if value.is_sparse or value.numel() * value.element_size() >= HUGE_PAGE:
                        state[name] = filled(value.shape, 0, value.device).copy_(value.to_dense())

    def _step(self) -> None:
        # Without this, `numpy` would refuse a parameter.
        with torch.no_grad():
            for group in self.param_groups:
                _check(group)
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._update(parameter, _take_gradient(parameter, group), group)

    def _update(self, parameter: Tensor, gradient: Gradient, group: Group) -> None:
        raise NotImplementedError

    def _state(self, parameter: Tensor, name: str, start: float = 0) -> Tensor:
        state = self.state[parameter]
        if state.get(name) is None:
            state[name] = filled(parameter.shape, start, parameter.device)
        return state[name]

    def _count_step(self, parameter: Tensor) -> int:
        state = self.state[parameter]
        if "step" not in state:
            state["step"] = torch.zeros((), dtype=torch.float32, device="cpu")
        count = state["step"].numpy()
        count += 1
        return int(count)


class SGD(_Optimizer, torch.optim.SGD):
    """As `torch.optim.SGD`. With momentum, every row moves in every step, as it does there."""

    def _update(self, parameter: Tensor, gradient: Gradient, group: Group) -> None:
        decay = float(group["weight_decay"])
        if group["momentum"] != 0:
            dense = _dense(gradient, parameter)
            dense = dense.add(parameter, alpha=decay) if decay else dense
            gradient, decay = self._with_momentum(parameter, dense, group), 0.0
        _apply("sgd_update", [parameter], 1, gradient, group["lr"], wd=decay)

    def _with_momentum(self, parameter: Tensor, gradient: Tensor, group: Group) -> Tensor:
        is_first = self.state[parameter].get("momentum_buffer") is None
        share = _number(1 if is_first else 1 - group["dampening"])
        buffer = self._state(parameter, "momentum_buffer")
        buffer = self.state[parameter]["momentum_buffer"] = buffer.contiguous()
        memory = elements(buffer)
        settings = {"momentum": group["momentum"], "nesterov": group["nesterov"]}
        step, _ = run(ops.MomentumSGD, gradient, memory, share, out=(None, memory), **settings)
        return to_torch(step)


class Adagrad(_Optimizer, torch.optim.Adagrad):
    """As `torch.optim.Adagrad`."""

    def _update(self, parameter: Tensor, gradient: Gradient, group: Group) -> None:
        squares = self._state(parameter, "sum", self.defaults["initial_accumulator_value"])
        rate = float(group["lr"]) / (1 + (self._count_step(parameter) - 1) * group["lr_decay"])
        settings = {"epsilon": group["eps"], "weight_decay": group["weight_decay"]}
        _apply("Adagrad", [parameter, squares], 2, gradient, -rate, **settings)


class Adam(_Optimizer, torch.optim.Adam):
    """As `torch.optim.Adam`, and for a sparse gradient as `torch.optim.SparseAdam`."""

    def _update(self, parameter: Tensor, gradient: Gradient, group: Group) -> None:
        tensors = [parameter, *(self._state(parameter, name) for name in ("exp_avg", "exp_avg_sq"))]
        rate, decay = float(group["lr"]), group["weight_decay"]
        beta1, beta2 = map(float, group["betas"])
        if decay and group.get("decoupled_weight_decay"):
            parameter.mul_(1 - rate * decay)
            decay = 0
        count = self._count_step(parameter)
        root = math.sqrt(1 - beta2**count)
        # SparseAdam adds eps before it corrects the bias, as the operator does. Adam adds it after.
        epsilon = group["eps"] * (root if isinstance(gradient, Tensor) else 1)
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "wd": decay}
        _apply("adam_update", tensors, 1, gradient, rate * root / (1 - beta1**count), **settings)


class AdamW(Adam, torch.optim.AdamW):
    """As `torch.optim.AdamW`."""


def _check(group: Group) -> None:
    for name in _UNSUPPORTED:
        if group.get(name):
            raise NotImplementedError(f"{name} is not supported")
    if group.get("fused"):
        raise NotImplementedError("fused is an argument of the optimizer, and not of one group")
    for parameter in group["params"]:
        require_float32(parameter, "a parameter")


def _take_gradient(parameter: Tensor, group: Group) -> Gradient:
    deferred = DeferredGradient.of(parameter)
    parts = deferred.take() if deferred else []
    stored = parameter.grad
    if stored is not None and not stored.is_sparse:
        total = stored + _dense(joined(parts), parameter) if parts else stored
        return -total if group["maximize"] else total
    if group["weight_decay"] != 0:
        raise NotImplementedError("weight_decay is not supported with a sparse gradient")
    bags = joined(parts if stored is None else [*parts, _as_bags(stored)])
    return bags._replace(values=-bags.values) if group["maximize"] else bags


def _as_bags(gradient: Tensor) -> BagGradients:
    """A bag for each entry. The kernel sums repeats, so the tensor need not be coalesced."""
    places, values = gradient._indices(), elements(gradient._values())
    indices = places[0]
    for axis in range(1, len(places)):
        indices = indices * gradient.shape[axis] + places[axis]
    rows = values.reshape(len(values), math.prod(values.shape[1:]))
    return BagGradients(elements(indices), elements(torch.ones_like(indices)), rows)


def _dense(gradient: Gradient, parameter: Tensor) -> Tensor:
    if isinstance(gradient, Tensor):
        return gradient
    table = _rows(parameter.contiguous(), gradient)
    return to_torch(run(ops.SparseLengthsTableGradient, table, *gradient)).view(parameter.shape)


def _rows(tensor: Tensor, gradient: BagGradients) -> Elements:
    width = gradient.values.shape[1]
    return elements(tensor).reshape(tensor.numel() // max(width, 1), width)


def _number(value: Any) -> Array:
    return np.array([float(value)], np.float32)


def _apply(
    name: str, tensors: list[Tensor], place: int, gradient: Gradient, rate: Any, **settings: Any
) -> None:
    """Updates a parameter and its state. The operator takes the gradient at `place` among them."""
    packed = [tensor.contiguous() for tensor in tensors]
    if isinstance(gradient, Tensor):
        arrays = [elements(tensor).reshape(-1) for tensor in packed]
        values, bags = elements(gradient).reshape(-1), []
    else:
        name += "FusedWithTableGradient"
        arrays = [_rows(tensor, gradient) for tensor in packed]
        values, bags = gradient.values, [gradient.indices, gradient.lengths]
    inputs = [*arrays[:place], values, *arrays[place:], _number(rate), *bags]
    run(find(name), *inputs, out=tuple(arrays), **settings)
    for tensor, copy in zip(tensors, packed, strict=True):
        if copy is not tensor:
            tensor.copy_(copy)
    torch.autograd.graph.increment_version(tensors[0])
