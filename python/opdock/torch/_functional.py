"""`cross_entropy` and `segment_sum`."""

from typing import Any

import torch
from torch import Tensor

from opdock.torch._tensors import are_symbolic, require_float32
from opdock.torch._wrap import wrap

_softmax_with_loss = wrap("SoftmaxWithLoss")
_log_softmax = wrap("LogSoftmax@2")
_segment_sum = wrap("UnsortedSegmentSum")


def segment_sum(data: Tensor, segment_ids: Tensor, num_segments: int | None = None) -> Tensor:
    """Row i of the result is the sum of the rows of `data` whose id is i.

    The ids may come in any order. By default there is one more segment than the largest id.
    """
    require_float32(data, "data")
    if num_segments is not None and num_segments < 0:
        raise ValueError(f"num_segments is {num_segments}, but cannot be negative")
    return _segment_sum(data, segment_ids, num_segments=num_segments)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: None = None,
    ignore_index: int = -100,
    reduce: None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.cross_entropy`."""
    if size_average is not None or reduce is not None:
        raise NotImplementedError("size_average and reduce are not supported: give reduction")
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is {label_smoothing}, but must be from 0 to 1")
    require_float32(input, "input")
    axis = 1 if input.dim() > 1 else 0
    classes, places = input.shape[axis], input.shape[:axis] + input.shape[axis + 1 :]
    is_soft = target.is_floating_point()
    if target.shape != (input.shape if is_soft else places):
        raise ValueError(
            f"a target of {list(target.shape)} does not fit {list(input.shape)} logits"
        )
    if weight is not None:
        require_float32(weight, "weight")
        if weight.shape != (classes,) or weight.requires_grad:
            raise ValueError(f"weight must be {classes} numbers, and cannot have a gradient")
    if is_soft and ignore_index >= 0:
        raise ValueError("a target of probabilities has no ignore_index")

    def as_rows(x: Tensor) -> Tensor:
        return x if x.dim() == 2 else x.movedim(axis, -1).reshape(-1, classes)

    logits = as_rows(input)
    if is_soft:
        losses = _soft_losses(logits, as_rows(target), weight, label_smoothing)
        total: Any = logits.shape[0]
    else:
        labels = target.reshape(-1)
        is_counted = labels != ignore_index
        is_plain = weight is None and reduction == "mean" and not label_smoothing
        if is_plain and not _is_traced(logits) and len(labels) > 0 and is_counted.all():
            return _softmax_with_loss(logits, labels)[1]
        labels = labels * is_counted
        shares = is_counted.float() if weight is None else weight[labels] * is_counted
        total = shares.sum()
        if reduction != "none" and not label_smoothing:
            mean = _softmax_with_loss(logits, labels, shares, average_by_batch_size=1)[1]
            losses = mean * logits.shape[0]
        else:
            losses = _row_losses(logits, labels, weight, label_smoothing).where(is_counted, 0)
    if reduction == "none":
        return losses.reshape(places)
    return losses.sum() / total if reduction == "mean" else losses.sum()


def _is_traced(logits: Tensor) -> bool:
    """A trace must not depend on the labels that it happens to see."""
    return are_symbolic([logits]) or torch.jit.is_tracing()


def _row_losses(logits: Tensor, labels: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    terms = _weighted_logs(logits, weight)
    losses = -terms.gather(1, labels.long()[:, None])[:, 0]
    return (1 - smoothing) * losses - smoothing * terms.mean(1) if smoothing else losses


def _soft_losses(logits: Tensor, target: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    if smoothing:
        target = (1 - smoothing) * target + smoothing / logits.shape[1]
    return -(target * _weighted_logs(logits, weight)).sum(1)


def _weighted_logs(logits: Tensor, weight: Tensor | None) -> Tensor:
    logs = _LogSoftmax.apply(logits)
    return logs if weight is None else logs * weight


class _LogSoftmax(torch.autograd.Function):
    """The operator has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        logs = _log_softmax(logits.detach())
        ctx.save_for_backward(logs)
        return logs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient - ctx.saved_tensors[0].exp() * gradient.sum(1, keepdim=True)
