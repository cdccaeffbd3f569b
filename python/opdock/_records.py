"""Read-only descriptions that the native module hands out."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Plugin:
    """A loaded plugin, with the operators that it defines and the names of its rewrites."""

    name: str
    version: str
    path: str
    operators: tuple[str, ...]
    rewrites: tuple[str, ...] = ()


@dataclass(frozen=True)
class Node:
    """One operator of a net."""

    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    is_gradient: bool
    engine: str


@dataclass(frozen=True)
class Port:
    """An input or output of a model. None stands for what its files do not tell."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    dim_names: tuple[str | None, ...] = ()
    """Empty, or for each dimension its symbol, such as "batch"."""
