"""The programs that expected values come from. None of them is opdock."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator


class Source(NamedTuple):
    name: str
    # Takes the inputs, with None for a skipped one, and the attributes by name.
    compute: Callable[..., Any]
    # Floats arrive as float64, and float64 results are then rounded to the case's dtype.
    widens: bool = True
    # Takes the output's gradient before the same arguments, and gives that of each input.
    gradient: Callable[..., Any] | None = None


def formula(function: Callable[..., Any], widens: bool = True) -> Source:
    return Source("formula", function, widens)


def by_torch(function: Callable[..., Any]) -> Source:
    def compute(*inputs: Any, **args: Any) -> Any:
        return function(*(x if x is None else torch.tensor(x) for x in inputs), **args).numpy()

    def gradient(seed: Any, *inputs: Any, **args: Any) -> Any:
        leaves = [torch.tensor(x, requires_grad=True) for x in inputs]
        slopes = torch.autograd.grad(function(*leaves, **args), leaves, torch.tensor(seed))
        return [slope.numpy() for slope in slopes]

    return Source(f"pytorch-{torch.__version__.split('+')[0]}", compute, gradient=gradient)


def by_onnx(op: str, outputs: int = 1, widens: bool = True, **fixed: Any) -> Source:
    """ONNX's reference evaluator."""

    def compute(*inputs: Any, **args: Any) -> Any:
        model, feeds = _model(op, onnx.defs.onnx_opset_version(), inputs, outputs, args, fixed)
        return tuple(ReferenceEvaluator(model).run(None, feeds))

    return Source(f"onnx-{onnx.__version__}", compute, widens)


def by_runtime(op: str, outputs: int = 1, opset: int = 21, **fixed: Any) -> Source:
    """ONNX Runtime, for what the reference evaluator leaves out. It computes in float32."""

    def compute(*inputs: Any, **args: Any) -> Any:
        model, feeds = _model(op, opset, inputs, outputs, args, fixed)
        model.ir_version = 10
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return tuple(session.run(None, feeds))

    return Source(f"onnxruntime-{onnxruntime.__version__}", compute, widens=False)


def adapted(source: Source, call: Callable[..., Any]) -> Source:
    """For arguments that the source spells otherwise. `call` gets the source's function first."""
    return source._replace(compute=lambda *inputs, **args: call(source.compute, *inputs, **args))


def renamed(source: Source, **names: str) -> Source:
    return adapted(source, lambda f, *x, **args: f(*x, **{names.get(k, k): args[k] for k in args}))


def _model(
    op: str,
    opset: int,
    inputs: tuple[Any, ...],
    outputs: int,
    args: dict[str, Any],
    fixed: dict[str, Any],
) -> tuple[Any, dict[str, np.ndarray]]:
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: np.array(inputs[i]) for i, name in enumerate(names) if name}
    node = helper.make_node(op, names, [f"y{i}" for i in range(outputs)], **fixed, **args)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], op, declared, results)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)]), feeds
