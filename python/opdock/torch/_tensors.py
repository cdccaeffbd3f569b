"""Running operators on real tensors, and telling those from the ones that PyTorch traces with."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from opdock import _native
from opdock._operators import ops
from opdock._values import Array, RowSparse

# Before version 2.4, PyTorch can only run operators eagerly.
CAN_TRACE = hasattr(torch.library, "custom_op")
HUGE_PAGE = 2 << 20

Elements: TypeAlias = Array | torch.Tensor

_THREADS = _native.OpenMpThreads(torch._C.__file__)
_UNCHECKED: dict[str, Any] = {"check_invariants": False} if CAN_TRACE else {}


def run(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function, whose operators use PyTorch's threads."""
    return _THREADS.call(torch.get_num_threads(), function, arguments, keywords)


def to_torch(value: Any, stays_sparse: bool = False) -> Any:
    """An operator's result as a tensor, unless it holds no numbers."""
    if isinstance(value, _native.GpuArray):
        return torch.from_dlpack(value)
    if isinstance(value, RowSparse):
        indices, values = to_torch(value.indices), to_torch(value.values)
        if stays_sparse:
            return sparse_rows(indices, values, value.shape)
        return values.new_zeros(value.shape).index_copy_(0, indices, values)
    if hasattr(value, "toarray"):
        value = value.toarray()
    if not isinstance(value, np.ndarray) or value.dtype == object:
        return value
    tensor = torch.from_numpy(value)
    return tensor if value.size > 0 else tensor.new_empty(value.shape)  # for PyTorch's strides


def sparse_rows(indices: torch.Tensor, values: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """It holds copies, since autograd resizes them when it accumulates a gradient."""
    tensor = torch.sparse_coo_tensor(indices[None].clone(), values.clone(), shape, **_UNCHECKED)
    return tensor._coalesced_(True)


def elements(tensor: torch.Tensor) -> Elements:
    """What operators take quickest. It shares the tensor's memory."""
    return tensor.detach() if tensor.is_cuda else tensor.numpy()


def copy_of(given: Elements) -> Elements:
    if isinstance(given, np.ndarray):
        return given.copy()
    return given.clone(memory_format=torch.contiguous_format)


def filled(shape: Sequence[int], value: float, device: torch.device) -> torch.Tensor:
    """A float32 tensor. A large one on the CPU lies in huge pages, for quicker lookups of rows."""
    if device.type != "cpu" or 4 * torch.Size(shape).numel() < HUGE_PAGE:
        return torch.full(shape, value, dtype=torch.float32, device=device)
    return torch.from_numpy(run(ops.ConstantFill, shape=list(shape), value=float(value)))


def require_float32(tensor: torch.Tensor, what: str) -> None:
    if tensor.dtype != torch.float32 or not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        found = f"{tensor.dtype} on {tensor.device}"
        raise TypeError(f"{what} must be float32 on the CPU or a CUDA device, not {found}")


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
