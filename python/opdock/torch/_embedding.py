"""`EmbeddingBag` and `EmbeddingBagCollection`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from opdock.torch._deferred import BagGradients, DeferredGradient
from opdock.torch._tensors import (
    are_symbolic,
    copy_of,
    elements,
    filled,
    is_compiling,
    needs_gradient,
    require_float32,
    run,
    to_torch,
)
from opdock.torch._wrap import wrap

_NAMES = {
    "sum": "SparseLengthsSum",
    "mean": "SparseLengthsMean",
    "weighted": "SparseLengthsWeightedSum",
}
_DENSE = {mode: wrap(name) for mode, name in _NAMES.items()}
_SPARSE = {mode: wrap(name, sparse_grad=True) for mode, name in _NAMES.items()}


class _Lookup(NamedTuple):
    table: "EmbeddingBag"
    indices: Tensor
    lengths: Tensor
    weights: Tensor | None


class EmbeddingBag(torch.nn.EmbeddingBag):
    """As `torch.nn.EmbeddingBag`, in the modes "sum" and "mean".

    With `sparse=True` and an optimizer of `opdock.torch.optim` that has `fused=True`, the gradient
    is summed and applied in one pass, and never stored.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        weight = _weight
        if weight is None:
            weight = torch.empty((num_embeddings, embedding_dim), device=device, dtype=dtype)
        require_float32(weight, "a table")
        if _weight is None and not are_symbolic([weight]):
            weight = filled(weight.shape, 0, weight.device)
        settings = (max_norm, norm_type, scale_grad_by_freq, mode, sparse, weight)
        super().__init__(num_embeddings, embedding_dim, *settings, include_last_offset, padding_idx)
        self._check_settings()
        if _weight is None:
            self.reset_parameters()

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return _look_up([self], [input], [offsets], [per_sample_weights])

    def _check_settings(self) -> None:
        if self.mode not in ("sum", "mean"):
            raise NotImplementedError(f"the mode {self.mode!r} is not supported: use sum or mean")
        if self.scale_grad_by_freq:
            raise NotImplementedError("scale_grad_by_freq is not supported")

    def _lookup(self, input: Tensor, offsets: Tensor | None, weights: Tensor | None) -> _Lookup:
        self._check_settings()
        require_float32(self.weight, "a table")
        if input.is_nested:
            raise NotImplementedError("nested tensors are not supported: give offsets")
        if weights is not None:
            if self.mode != "sum":
                raise NotImplementedError("per_sample_weights need the mode 'sum'")
            if weights.shape != input.shape:
                raise ValueError("per_sample_weights must have the shape of the input")
            weights = weights.reshape(-1)
        indices, lengths = input.reshape(-1), self._lengths(input, offsets)
        if self.max_norm is not None:
            torch.embedding_renorm_(self.weight.detach(), indices, self.max_norm, self.norm_type)
        if self.padding_idx is None:
            return _Lookup(self, indices, lengths, weights)
        is_kept = indices != self.padding_idx
        kept_before = torch.nn.functional.pad(is_kept.cumsum(0), (1, 0))
        lengths = torch.diff(kept_before[torch.nn.functional.pad(lengths.cumsum(0), (1, 0))])
        weights = None if weights is None else weights[is_kept]
        return _Lookup(self, indices[is_kept], lengths, weights)

    def _lengths(self, input: Tensor, offsets: Tensor | None) -> Tensor:
        if input.dim() == 2 and offsets is None:
            return input.new_full((input.shape[0],), input.shape[1])
        if input.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise ValueError("the input must be a matrix, or a vector with a vector of offsets")
        if not are_symbolic([offsets]) and len(offsets) > 0 and int(offsets[0]) != 0:
            raise ValueError(f"the first offset is {int(offsets[0])}, but must be 0")
        if not self.include_last_offset:
            offsets = torch.cat([offsets, offsets.new_full((1,), input.shape[0])])
        return offsets[1:] - offsets[:-1]


class EmbeddingBagCollection(torch.nn.ModuleList):
    """Many `EmbeddingBag`s that are looked up together. Their results stand side by side.

    Each argument of a call has an item for each table, which is what that table alone would take.
    """

    def __init__(self, tables: Iterable[EmbeddingBag] = ()) -> None:
        super().__init__(tables)

    def forward(
        self,
        inputs: Sequence[Tensor] | Tensor,
        offsets: Sequence[Tensor | None] | Tensor | None = None,
        per_sample_weights: Sequence[Tensor | None] | Tensor | None = None,
    ) -> Tensor:
        tables = list(self)
        if not tables or not all(isinstance(table, EmbeddingBag) for table in tables):
            raise TypeError("a collection holds one opdock.torch.EmbeddingBag or more")
        return _look_up(
            tables,
            _for_each_table(inputs, len(tables), "inputs"),
            _for_each_table(offsets, len(tables), "offsets"),
            _for_each_table(per_sample_weights, len(tables), "per_sample_weights"),
        )


def _for_each_table(items: Any, count: int, what: str) -> list[Any]:
    if items is not None and len(items) != count:
        raise ValueError(f"there are {count} tables, but {len(items)} {what}")
    return [None] * count if items is None else list(items)


def _look_up(tables: list[Any], *arguments: list[Any]) -> Tensor:
    if is_compiling() and needs_gradient([table.weight for table in tables if table.sparse]):
        # A compiled graph cannot give a sparse gradient.
        return torch.compiler.disable(_look_up)(tables, *arguments)
    lookups = [table._lookup(*given) for table, *given in zip(tables, *arguments, strict=True)]
    if all(_is_deferred(lookup) for lookup in lookups):
        return _DeferredLookups.apply(lookups, *(table.weight for table in tables))
    results = [
        _DeferredLookups.apply([lookup], lookup.table.weight)
        if _is_deferred(lookup)
        else _differentiable(lookup)
        for lookup in lookups
    ]
    return results[0] if len(results) == 1 else torch.cat(results, 1)


def _is_deferred(lookup: _Lookup) -> bool:
    weight = lookup.table.weight
    if not lookup.table.sparse or lookup.weights is not None or are_symbolic([weight]):
        return False
    return needs_gradient([weight]) and DeferredGradient.of(weight) is not None


def _differentiable(lookup: _Lookup) -> Tensor:
    table, indices, lengths, weights = lookup
    functions = _SPARSE if table.sparse else _DENSE
    if weights is None:
        return functions[table.mode](table.weight, indices, lengths)
    return functions["weighted"](table.weight, weights, indices, lengths, grad_on_weights=1)


class _DeferredLookups(torch.autograd.Function):
    """Its backward pass leaves the tables' gradients to their optimizers."""

    @staticmethod
    def forward(ctx: Any, lookups: list[_Lookup], *weights: Tensor) -> Tensor:
        ctx.tables, sums = [], []
        for (table, indices, lengths, _), weight in zip(lookups, weights, strict=True):
            # The caller may fill the tensor of indices anew before the optimizer's step.
            bags = (copy_of(elements(indices)), elements(lengths))
            sums.append(run(_DENSE[table.mode].operator, elements(weight), *bags))
            ctx.tables.append((DeferredGradient.of(weight), table.mode, weight.shape[1], *bags))
        results = [to_torch(rows) for rows in sums]
        return results[0] if len(results) == 1 else torch.cat(results, 1)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, ...]:
        columns, start = elements(gradient), 0
        for deferred, mode, width, indices, lengths in ctx.tables:
            values = copy_of(columns[:, start : start + width])
            if mode == "mean":
                values /= lengths.clip(1)[:, None]
            deferred.add(BagGradients(indices, lengths, values))
            start += width
        return (None,) * (1 + len(ctx.tables))
