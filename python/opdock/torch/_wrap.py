"""`opdock.torch.wrap`."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from opdock import _native
from opdock._operators import find
from opdock.torch import _gradients, _onnx
from opdock.torch._tensors import (
    CAN_TRACE,
    are_symbolic,
    is_compiling,
    needs_gradient,
    run,
    to_torch,
)

if CAN_TRACE:
    from opdock.torch._library import register


def wrap(operator: str | _native.Operator, *, sparse_grad: bool = False) -> "Wrapped":
    """The operator as a function of tensors that can be differentiated, compiled and exported.

    It takes the keywords of `opdock.ops`, but for `out`. With `sparse_grad`, a `row_sparse`
    gradient becomes a sparse tensor, as that of `torch.nn.Embedding(sparse=True)` is. Its
    attribute `op` is the operator in `torch.ops.opdock`.
    """
    return Wrapped(find(operator) if isinstance(operator, str) else operator, sparse_grad)


class Wrapped:
    def __init__(self, operator: _native.Operator, sparse_grad: bool) -> None:
        self.operator, self.sparse_grad = operator, sparse_grad
        self.__name__, self.__doc__ = operator.name, operator.__doc__
        self.op = register(operator.name) if CAN_TRACE else None
        self._takes_list = operator._signature()[0][1] is None

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            raise TypeError("autograd does not allow `out`")
        if self.sparse_grad and is_compiling() and needs_gradient(inputs):
            # A compiled graph cannot give a sparse gradient.
            return torch.compiler.disable(self._eagerly)(*inputs, **keywords)
        if are_symbolic(inputs) or (_is_recording() and not self.sparse_grad):
            return self._dispatch([_as_tensor(x) for x in inputs], keywords)
        return self._eagerly(*inputs, **keywords)

    def _dispatch(self, inputs: list[torch.Tensor], keywords: dict[str, Any]) -> Any:
        op: Any = self.op
        result = op(inputs, **keywords) if self._takes_list else op(*inputs, **keywords)
        if isinstance(result, torch.Tensor):
            return result
        return result[0] if len(result) == 1 else tuple(result)

    def _eagerly(self, *inputs: Any, **keywords: Any) -> Any:
        """Quicker than PyTorch's dispatcher, and it also takes strings and plugins' objects."""
        if self.operator._is_random and keywords.get("seed") is None:
            keywords["seed"] = int(torch.randint(2**62, (), device="cpu"))
        return _Function.apply(self, keywords, *inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self.operator,), {"sparse_grad": self.sparse_grad}


def _is_recording() -> bool:
    """Whether a dispatch mode, such as that of `make_fx`, wants to see every operator."""
    return CAN_TRACE and torch._C._len_torch_dispatch_stack() > 0


def _as_tensor(value: Any) -> torch.Tensor:
    """Python's numbers become float32 and int32, as for `opdock.ops`."""
    if isinstance(value, torch.Tensor):
        return value
    tensor = torch.as_tensor(value)
    if not isinstance(value, int | float | list | tuple) or tensor.dtype == torch.bool:
        return tensor
    return torch.tensor(value, dtype=torch.float32 if tensor.is_floating_point() else torch.int32)


class _Function(torch.autograd.Function):
    SETTINGS = 2  # the arguments before the inputs

    @staticmethod
    def forward(ctx: Any, wrapped: Wrapped, keywords: dict[str, Any], *inputs: Any) -> Any:
        result = run(wrapped.operator, *inputs, **keywords)
        outputs = tuple(map(to_torch, result if isinstance(result, tuple) else (result,)))
        ctx.sparse_grad = wrapped.sparse_grad
        wanted = list(ctx.needs_input_grad[_Function.SETTINGS :])
        if any(wanted):
            _gradients.save(ctx, wrapped.operator, keywords, wanted, [*inputs, *outputs])
        return outputs if isinstance(result, tuple) else outputs[0]

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        wanted, given, values, _ = _gradients.restore(ctx, list(gradients))
        results = run(ctx.operator._backward, wanted, given, values, **ctx.keywords)
        return (None,) * _Function.SETTINGS + tuple(to_torch(r, ctx.sparse_grad) for r in results)

    @staticmethod
    def symbolic(graph: Any, wrapped: Wrapped, keywords: dict[str, Any], *inputs: Any) -> Any:
        return _onnx.traced_node(graph, wrapped.operator, list(inputs), keywords)
