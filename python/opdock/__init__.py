"""A runtime for tensor operators, with plugins.

`ops` has every registered operator as a function. `Net`, `Workspace` and `Session` build and run
nets, `train` runs a job, and `Model` and `predict` apply what it exports. `Tuner`
fine-tunes a model file.
"""

from opdock import _native
from opdock._errors import Error, OpdockWarning, OutOfMemoryError
from opdock._installed import cmake_dir, command, include_dir
from opdock._jobs import predict, train
from opdock._native import (
    GpuArray,
    Model,
    ModelSession,
    Net,
    Object,
    Operator,
    Session,
    Workspace,
    configure,
    devices,
    load_plugin,
    plugins,
    threads,
)
from opdock._operators import ops
from opdock._records import Node, Plugin, Port
from opdock._tuner import Tuner
from opdock._values import RowSparse

__version__: str = _native.version

# Pickles and messages then have the public names.
_PUBLIC = (Model, ModelSession, Net, Node, Object, Operator, Plugin, Port, RowSparse, Session)
for _type in (*_PUBLIC, GpuArray, Tuner, Workspace):
    _type.__module__ = __name__

__all__ = [
    "Error",
    "GpuArray",
    "Model",
    "ModelSession",
    "Net",
    "Node",
    "Object",
    "Operator",
    "OutOfMemoryError",
    "Plugin",
    "Port",
    "RowSparse",
    "Session",
    "OpdockWarning",
    "Tuner",
    "Workspace",
    "cmake_dir",
    "command",
    "configure",
    "devices",
    "include_dir",
    "load_plugin",
    "ops",
    "plugins",
    "predict",
    "threads",
    "train",
]
