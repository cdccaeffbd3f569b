"""What autograd keeps of a call, and what it hands to the plugin's gradient."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch

from opdock import _native
from opdock._errors import Error


class Backward(NamedTuple):
    """The arguments of `Operator._backward`, and which inputs it gives a gradient."""

    wanted: list[bool]
    given: list[bool]
    values: list[Any]
    made: list[bool]


class _Unread(NamedTuple):
    """A tensor of which the gradient needs only the type."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device

    def stand_in(self) -> torch.Tensor:
        make = torch.zeros if self.dtype == torch.bool else torch.empty  # a bool must be 0 or 1
        return make(self.shape, dtype=self.dtype, device=self.device)


def save(
    ctx: Any,
    operator: _native.Operator,
    keywords: dict[str, Any],
    wanted: list[bool],
    values: list[Any],
) -> None:
    """Keeps those of the inputs and outputs that the gradient reads. Others may change or go."""
    given = [torch.is_tensor(v) and v.is_floating_point() for v in values[len(wanted) :]]
    # Without a plan it may yet have a gradient for fewer outputs, or never be asked for one.
    plan = _plan(operator, keywords, wanted, given)
    pairs = list(zip(values, plan[0] if plan else [True] * len(values), strict=True))
    ctx.save_for_backward(*(v if read and torch.is_tensor(v) else None for v, read in pairs))
    ctx.others = [_Unread(v.shape, v.dtype, v.device) if torch.is_tensor(v) else v for v in values]
    ctx.is_kept = [read or not torch.is_tensor(v) for v, read in pairs]
    ctx.operator, ctx.keywords, ctx.wanted, ctx.given = operator, keywords, wanted, given
    ctx.set_materialize_grads(False)


def restore(ctx: Any, gradients: list[Any]) -> Backward:
    """From what `save` has kept, and the outputs' gradients."""
    values = [
        tensor if tensor is not None else other.stand_in() if isinstance(other, _Unread) else other
        for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)
    ]

    def plan(given: list[bool]) -> tuple[list[bool], list[bool]]:
        known = _plan(ctx.operator, ctx.keywords, ctx.wanted, given)
        return known or ctx.operator._plan_gradient(ctx.wanted, given, **ctx.keywords)  # it raises

    given = [g is not None for g in gradients]
    reads, made = plan(given)
    if any(read and not kept for read, kept in zip(reads, ctx.is_kept, strict=True)):
        # What was saved serves where every output has a gradient.
        given = ctx.given
        _, made = plan(given)
        gradients = [
            torch.zeros_like(y) if g is None and is_float else g
            for g, y, is_float in zip(gradients, values[len(ctx.wanted) :], given, strict=True)
        ]
    values += [g.to_dense() if g is not None and g.is_sparse else g for g in gradients]
    return Backward(ctx.wanted, given, values, made)


def _plan(
    operator: _native.Operator, keywords: dict[str, Any], wanted: list[bool], given: list[bool]
) -> tuple[list[bool], list[bool]] | None:
    """What the gradient reads and what it makes, or None if there is none."""
    settings = {name: value for name, value in keywords.items() if name != "seed"}
    is_hashable = all(isinstance(value, int | float | str) for value in settings.values())
    ask = _ask_for_plan if is_hashable else _ask_for_plan.__wrapped__
    return ask(operator, tuple(wanted), tuple(given), **settings)


@lru_cache(maxsize=256)
def _ask_for_plan(
    operator: _native.Operator,
    wanted: tuple[bool, ...],
    given: tuple[bool, ...],
    /,
    **settings: Any,
) -> tuple[list[bool], list[bool]] | None:
    try:
        return operator._plan_gradient(list(wanted), list(given), **settings)
    except Error:
        return None
