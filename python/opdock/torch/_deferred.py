"""A table's gradient that is never written out: its optimizer gets the lookups instead."""

import weakref
from typing import NamedTuple

import numpy as np
import torch

from opdock.torch._tensors import Elements, sparse_rows


class BagGradients(NamedTuple):
    """Each row that a bag's indices name has the bag's row of `values` as a gradient."""

    indices: Elements
    lengths: Elements
    values: Elements


def joined(parts: list[BagGradients]) -> BagGradients:
    """Their sum."""
    if len(parts) == 1:
        return parts[0]
    join = np.concatenate if isinstance(parts[0].values, np.ndarray) else torch.cat
    return BagGradients(*map(join, zip(*parts, strict=True)))


class DeferredGradient:
    """While one lives, lookups in its table add to it.

    The table's `grad` is then an empty sparse tensor, and removing that drops the lookups too. So
    `zero_grad` works, whether it is the module's or the optimizer's.
    """

    _by_table: "weakref.WeakValueDictionary[int, DeferredGradient]" = weakref.WeakValueDictionary()

    def __init__(self, table: torch.Tensor) -> None:
        self._table = table
        self._parts: list[BagGradients] = []
        self._marker: torch.Tensor | None = None
        self._version = 0

    @classmethod
    def of(cls, table: torch.Tensor) -> "DeferredGradient | None":
        return cls._by_table.get(id(table))

    @classmethod
    def start(cls, table: torch.Tensor) -> "DeferredGradient":
        return cls._by_table.setdefault(id(table), cls(table))

    def add(self, part: BagGradients) -> None:
        self._follow_grad()
        if self._table.grad is None:
            self._table.grad = self._empty_gradient()
        self._version = self._table.grad._version
        self._parts.append(part)

    def take(self) -> list[BagGradients]:
        """What `grad` still holds afterwards has come from elsewhere."""
        self._follow_grad()
        parts, self._parts = self._parts, []
        if parts and _is_empty(self._table.grad):
            self._table.grad = None
        return parts

    def clear(self) -> None:
        self._parts = []

    def _follow_grad(self) -> None:
        grad = self._table.grad
        if grad is None:
            self.clear()
        elif self._parts and _is_empty(grad) and grad._version != self._version:
            self.clear()
            raise RuntimeError(
                "the gradient of a table whose optimizer is fused cannot be changed in place: "
                "use fused=False, or the optimizer's zero_grad"
            )

    def _empty_gradient(self) -> torch.Tensor:
        if self._marker is None or not _is_empty(self._marker):
            table = self._table.detach()
            self._marker = sparse_rows(table.new_empty(0).long(), table[:0], table.shape)
        return self._marker


def _is_empty(gradient: torch.Tensor | None) -> bool:
    return gradient is not None and gradient.is_sparse and gradient._nnz() == 0
