"""opdock as one of ONNX's back ends: `prepare(model).run(inputs)`.

Values are those of ONNX's own tools: a sequence is a list of arrays, an optional without a value
is None, and the types of 8 bits and fewer are those of ml_dtypes.
"""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import opdock
from opdock import ops

SHORT_INTEGERS = {
    TensorProto.INT2: np.int8,
    TensorProto.INT4: np.int8,
    TensorProto.UINT2: np.uint8,
    TensorProto.UINT4: np.uint8,
}


def _held_dtype(element: int) -> Any:
    """The dtype in which opdock holds an element type."""
    name = TensorProto.DataType.Name(element)
    if name.startswith(("FLOAT4", "FLOAT6", "FLOAT8")):
        return np.float32
    return SHORT_INTEGERS.get(element) or helper.tensor_dtype_to_np_dtype(element)  # type: ignore[call-overload]


def _to_opdock(value: Any, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        inner = declared.optional_type.elem_type
        if value is not None:
            given = _to_opdock(value, inner)
            return (
                ops.SequenceConstruct(given, optional=1) if inner.HasField("tensor_type") else given
            )
        is_tensor = inner.HasField("tensor_type")
        tensor = (inner if is_tensor else inner.sequence_type.elem_type).tensor_type
        return ops.SequenceConstruct(
            dtype=_held_dtype(tensor.elem_type), none=1, optional=is_tensor
        )
    if declared.HasField("sequence_type"):
        inner = declared.sequence_type.elem_type
        items = [_to_opdock(item, inner) for item in value]
        return ops.SequenceConstruct(*items, dtype=_held_dtype(inner.tensor_type.elem_type))
    element = declared.tensor_type.elem_type
    if element in (TensorProto.UNDEFINED, TensorProto.STRING):
        return value
    array = np.asarray(value)
    is_declared = array.dtype == helper.tensor_dtype_to_np_dtype(element)
    return array.astype(_held_dtype(element), copy=False) if is_declared else array


def _tensors_in(sequence: opdock.Object) -> list[Any]:
    elements, shapes = ops.SequenceContents(sequence)
    numbers = iter(shapes.tolist())
    tensors, start = [], 0
    for rank in numbers:
        shape = [next(numbers) for _ in range(rank)]
        tensors.append(elements[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return tensors


def _from_opdock(value: Any, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if isinstance(value, opdock.Object):
        if not ops.OptionalHasElement(value):
            return None
        if declared.HasField("tensor_type"):
            return _from_opdock(_tensors_in(value)[0], declared)
        return [_from_opdock(x, declared.sequence_type.elem_type) for x in _tensors_in(value)]
    element = declared.tensor_type.elem_type
    if element == TensorProto.UNDEFINED or value.dtype != _held_dtype(element):
        return value
    return value.astype(helper.tensor_dtype_to_np_dtype(element), copy=False)


class PreparedModel(BackendRep):
    """A model that is ready to run. Threads may share it."""

    def __init__(self, model: opdock.Model, graph: onnx.GraphProto) -> None:
        self.model = model
        self._types = {port.name: port.type for port in graph.input}
        self._outputs = [(port.name, port.type) for port in graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or by name, from a list of the inputs or a dict of them."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self.model.inputs]
            names = names if len(given) == len(names) else list(self._types)
            if len(given) != len(names):
                raise opdock.Error(
                    f"the model takes {len(self.model.inputs)} inputs, not {len(given)}"
                )
            inputs = dict(zip(names, given, strict=True))
        feeds = {n: _to_opdock(x, self._types.get(n, onnx.TypeProto())) for n, x in inputs.items()}
        results = self.model.predict(feeds)
        values = [_from_opdock(results[name], declared) for name, declared in self._outputs]
        return namedtupledict("Outputs", [name for name, _ in self._outputs])(*values)


class OpdockBackend(Backend):
    """Further keywords are those of `opdock.Model`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """For "CPU", "CUDA:1" and the like."""
        name = device.lower()
        return name == "cpu" or (name if ":" in name else name + ":0") in opdock.devices()

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """From a ModelProto, its bytes, or the path of a file."""
        kwargs["device"] = None if device.upper() == "CPU" else device.lower()
        if isinstance(model, str | os.PathLike):
            graph = onnx.load(model, load_external_data=False).graph
            return PreparedModel(opdock.Model(model, **kwargs), graph)
        if isinstance(model, bytes):
            graph = onnx.load_from_string(model).graph
            return PreparedModel(opdock.Model.from_bytes(model, **kwargs), graph)
        loaded = opdock.Model.from_bytes(model.SerializeToString(), **kwargs)
        return PreparedModel(loaded, model.graph)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """One node on tensors, in `opset_version` or the newest."""
        version = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [onnx.ValueInfoProto(name=name) for name in feeds],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = OpdockBackend.is_compatible
prepare = OpdockBackend.prepare
run_model = OpdockBackend.run_model
run_node = OpdockBackend.run_node
supports_device = OpdockBackend.supports_device
