"""The two PyTorch operators that run any of opdock's: `opdock::call`, and its backward pass.

A traced graph can hold neither objects nor dicts, so they take a name, and keywords as JSON.
"""

import json
from typing import Any

import torch
from torch import Tensor

from opdock._operators import find
from opdock.torch import _gradients
from opdock.torch._shapes import output_types
from opdock.torch._tensors import run, to_torch


def _keywords(text: str, seed: Tensor | None) -> dict[str, Any]:
    return {**json.loads(text), "seed": None if seed is None else int(seed)}


@torch.library.custom_op("opdock::call", mutates_args=())  # type: ignore[untyped-decorator]
def call(name: str, inputs: list[Tensor], keywords: str, seed: Tensor | None) -> list[Tensor]:
    result = run(find(name), *inputs, **_keywords(keywords, seed))
    outputs = [to_torch(value) for value in (result if isinstance(result, tuple) else [result])]
    if not all(map(torch.is_tensor, outputs)):
        raise TypeError(f"{name} gives what is no tensor, so it can only run eagerly")
    return outputs


@torch.library.custom_op("opdock::call_backward", mutates_args=())  # type: ignore[untyped-decorator]
def call_backward(
    name: str,
    values: list[Tensor | None],
    wanted: list[bool],
    given: list[bool],
    made: list[bool],
    keywords: str,
    seed: Tensor | None,
) -> list[Tensor]:
    results = run(find(name)._backward, wanted, given, values, **_keywords(keywords, seed))
    inputs: list[Any] = values[: len(made)]
    triples = zip(results, inputs, made, strict=True)
    return [to_torch(g).to(x).reshape(x.shape) for g, x, is_made in triples if is_made]


def _fake_call(name: str, inputs: list[Tensor], keywords: str, seed: Any) -> list[Tensor]:
    ordered = sorted(inputs, key=lambda x: not x.is_cuda)
    device = ordered[0].device if inputs else torch.device("cpu")
    if any(x.device.type not in ("cpu", "cuda", "meta") for x in inputs):
        raise TypeError(f"the inputs of {name} must be on the CPU or a CUDA device")
    types = output_types(
        find(name), inputs, json.loads(keywords), lambda: torch.library.get_ctx().new_dynamic_size()
    )
    return [torch.empty(shape, dtype=dtype, device=device) for dtype, shape in types]


def _fake_backward(
    name: str, values: list[Any], wanted: Any, given: Any, made: list[bool], *_: Any
) -> list[Tensor]:
    return [x.new_empty(x.shape) for x, is_made in zip(values, made, strict=False) if is_made]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    name, tensors, keywords, ctx.seed = inputs
    wanted = [x.requires_grad for x in tensors]
    _gradients.save(ctx, find(name), json.loads(keywords), wanted, [*tensors, *output])


def _backward(ctx: Any, gradients: list[Any]) -> tuple[Any, ...]:
    wanted, given, values, made = _gradients.restore(ctx, gradients)
    keywords = json.dumps(ctx.keywords)
    results = iter(
        call_backward(ctx.operator.name, values, wanted, given, made, keywords, ctx.seed)
    )
    return None, [next(results) if is_made else None for is_made in made], None, None


call.register_fake(_fake_call)
call.register_autograd(_backward, setup_context=_save)
call_backward.register_fake(_fake_backward)
