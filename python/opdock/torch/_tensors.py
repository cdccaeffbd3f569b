"""Running operators on real tensors, and telling those from the ones that PyTorch traces with."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from opdock import _native
from opdock._operators import ops
from opdock._values import RowSparse

# Before version 2.4, PyTorch can only run operators eagerly.
CAN_TRACE = hasattr(torch.library, "custom_op")
HUGE_PAGE = 2 << 20

_THREADS = _native.OpenMpThreads(torch._C.__file__)
_UNCHECKED: dict[str, Any] = {"check_invariants": False} if CAN_TRACE else {}


def run(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function, whose operators use PyTorch's threads."""
    return _THREADS.call(torch.get_num_threads(), function, arguments, keywords)


def to_torch(value: Any, stays_sparse: bool = False) -> Any:
    """An operator's result as a tensor, unless it holds no numbers."""
    if isinstance(value, RowSparse) and stays_sparse:
        # Copies, since autograd resizes them when it accumulates a gradient.
        indices, values = (torch.from_numpy(x).clone() for x in (value.indices[None], value.values))
        return torch.sparse_coo_tensor(indices, values, value.shape, **_UNCHECKED)._coalesced_(True)
    if hasattr(value, "toarray"):
        value = value.toarray()
    if not isinstance(value, np.ndarray) or value.dtype == object:
        return value
    tensor = torch.from_numpy(value)
    return tensor if value.size > 0 else tensor.new_empty(value.shape)  # for PyTorch's strides


def filled(shape: Sequence[int], value: float) -> torch.Tensor:
    """A float32 tensor. A large one lies in huge pages, for quicker lookups of rows."""
    if 4 * torch.Size(shape).numel() < HUGE_PAGE:
        return torch.full(shape, value, dtype=torch.float32, device="cpu")
    return torch.from_numpy(run(ops.ConstantFill, shape=list(shape), value=float(value)))


def require_float32(tensor: torch.Tensor, what: str) -> None:
    if tensor.dtype != torch.float32 or not (tensor.is_cpu or tensor.is_meta):
        raise TypeError(f"{what} must be float32 on the CPU, not {tensor.dtype} on {tensor.device}")


def are_symbolic(values: Iterable[Any]) -> bool:
    """Whether these may be tensors without elements, as under `torch.compile`."""
    if not CAN_TRACE:
        return False
    return torch.compiler.is_compiling() or any(
        isinstance(v, torch.Tensor)
        and (v.is_meta or type(v) not in (torch.Tensor, torch.nn.Parameter))
        for v in values
    )


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing. Unlike an export, it can run a call eagerly."""
    return CAN_TRACE and torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting()


def needs_gradient(values: Iterable[Any]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(v, torch.Tensor) and v.requires_grad for v in values
    )
