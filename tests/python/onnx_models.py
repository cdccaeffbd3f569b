"""Builds small ONNX models, and runs them in opdock and in its peers."""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from opdock.onnx import backend

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

onnxruntime.set_default_logger_severity(4)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def port(name, dtype=None, shape=None):
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


class Graph:
    """`g.Add(x, y)` adds a node and returns its output's name. An input is a name, None if it is
    left out, or else the value of a new initializer. An attribute that is None is left out."""

    def __init__(self, opset=21, prefix="v"):
        self.opset, self.prefix, self.count = opset, prefix, 0
        self.nodes, self.inputs, self.initializers, self.functions = [], [], [], []
        self.feeds = {}

    def __getattr__(self, kind):
        return lambda *inputs, **attributes: self.op(kind, *inputs, **attributes)

    def new_name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def inner(self):
        return Graph(self.opset, self.new_name() + "_")

    def input(self, dtype, shape=None, name=None):
        self.inputs.append(port(name or self.new_name(), dtype, shape))
        return self.inputs[-1].name

    def feed(self, value, shape=None, name=None):
        value = np.asarray(value)
        name = self.input(value.dtype, shape or value.shape, name)
        self.feeds[name] = value
        return name

    def constant(self, value, name=None):
        self.initializers.append(
            numpy_helper.from_array(np.asarray(value), name or self.new_name())
        )
        return self.initializers[-1].name

    def op(self, kind, *inputs, outputs=1, **attributes):
        """`outputs` is their number, or their names."""
        domain, _, kind = kind.rpartition("::")
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        while names and not names[-1]:
            names.pop()
        if isinstance(outputs, int):
            outputs = [self.new_name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs[0] if len(outputs) == 1 else outputs

    def graph(self, *outputs):
        ports = [port(x) if isinstance(x, str) else x for x in outputs]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, ports, self.initializers)

    def opsets(self):
        domains = sorted({x.domain for x in self.nodes + self.functions} - {""})
        return [helper.make_opsetid(d, 1 if d else self.opset) for d in ["", *domains]]

    def function(self, name, *outputs, **attributes):
        inputs = [x.name for x in self.inputs]
        return helper.make_function(
            "local", name, inputs, outputs, self.nodes, self.opsets(), **attributes
        )

    def model(self, *outputs):
        """Without names, its outputs are those of the last node."""
        graph = self.graph(*(outputs or filter(None, self.nodes[-1].output)))
        return helper.make_model(
            graph, opset_imports=self.opsets(), functions=self.functions, ir_version=10
        )


def in_opdock(model, **options):
    """Like the next two, it returns a function from feeds to the list of outputs."""
    prepared = backend.prepare(model, **options)
    return lambda feeds: list(prepared.run(feeds))


def in_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )
    return lambda feeds: session.run(None, feeds)


def in_reference(model):
    evaluator = ReferenceEvaluator(model)
    return lambda feeds: [np.asarray(x) for x in evaluator.run(None, feeds)]


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def difference(got, expected, tolerance=0.0):
    """Empty if they agree. Floats may differ by the tolerance times the largest, or times 1."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape} should be {expected.dtype}{expected.shape}"
    if is_float(got.dtype):
        got, expected = got.astype(np.float64), expected.astype(np.float64)
        margin = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1)
        is_right = np.isclose(got, expected, rtol=0, atol=margin, equal_nan=True)
    else:
        is_right = np.asarray(got == expected)
    if is_right.all():
        return ""
    wrong = ~is_right
    return f"{wrong.sum()} of {wrong.size}: {got[wrong][:6]} should be {expected[wrong][:6]}"


def assert_same(got, expected, tolerance=0.0):
    reports = [difference(a, b, tolerance) for a, b in zip(got, expected, strict=True)]
    assert not any(reports), reports
