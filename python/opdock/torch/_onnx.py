"""A call as the ONNX node that opdock reads as the same operator."""

import sys
from typing import Any

import torch

from opdock import _native
from opdock._values import plain_attribute
from opdock.torch._shapes import output_types

OWN_DOMAIN = "ai.opdock"  # for operators that have none


def is_exporting() -> bool:
    onnx = sys.modules.get("torch.onnx")
    return onnx is not None and bool(onnx.is_in_onnx_export())


def node(operator: _native.Operator, inputs: list[Any], keywords: dict[str, Any]) -> list[Any]:
    """For the exporter that builds on `torch.export`."""
    types = output_types(operator, inputs, keywords, _size_from_data)
    outputs = torch.onnx.ops.symbolic_multi_out(
        _node_type(operator),
        inputs,
        _attributes(operator, keywords),
        dtypes=[dtype for dtype, _ in types],
        shapes=[shape for _, shape in types],
        version=1,
    )
    return list(outputs)


def traced_node(
    graph: Any, operator: _native.Operator, inputs: list[Any], keywords: dict[str, Any]
) -> Any:
    """For the older exporter, which takes an attribute's type from a suffix."""
    attributes = {}
    for name, value in _attributes(operator, keywords).items():
        items = value if isinstance(value, list) else [value]
        kinds = {"s" if isinstance(x, str) else "f" if isinstance(x, float) else "i" for x in items}
        attributes[f"{name}_{min(kinds, default='i')}"] = value
    count = keywords.get("outputs") or max(operator._signature()[1][0], 1)
    return graph.op(_node_type(operator), *inputs, outputs=count, **attributes)


def _node_type(operator: _native.Operator) -> str:
    """A version stays in the name: ONNX has only one for a whole domain."""
    return operator.name if "::" in operator.name else f"{OWN_DOMAIN}::{operator.name}"


def _attributes(operator: _native.Operator, keywords: dict[str, Any]) -> dict[str, Any]:
    known = operator._signature()[2]
    return {
        word if word in known else word.removesuffix("_"): plain_attribute(value)
        for word, value in keywords.items()
        if word not in ("outputs", "device", "engine", "seed") and value is not None
    }


def _size_from_data() -> Any:
    """A new symbol. The node does not read it, so the exporter drops what computes it."""
    size = torch.empty((), dtype=torch.int64).item()
    torch._check(size >= 0)
    return size
