"""ONNX's own node cases, which the package onnx generates, through opdock.onnx.backend."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator
from onnx_models import Graph

import opdock
from opdock.onnx import backend

FEWEST_PASSES = 2179
RANDOM = re.compile(r"test_(bernoulli|training_dropout(?!_zero_ratio))")
# Where the exact result is 0, these expect NumPy's rounding errors to within 1e-7. NumPy 1 computes
# them in float64 and NumPy 2 in float32, so no result could pass under both.
ABSOLUTE_TOLERANCES = {"test_dft_inverse": 1e-5, "test_dft_inverse_opset19": 1e-5}
# A float beyond an integer type is undefined, and what these expect depends on ml_dtypes.
PARTLY_UNDEFINED = re.compile(r"test_cast(like)?_FLOAT(16)?_to_(U?)INT([24])")


def plain(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def comparable(values):
    """NumPy 1 cannot compare the NaNs of the short floats, so they become a name and float32."""
    for x in values:
        if isinstance(x, np.ndarray) and re.match(r"float[468]_", x.dtype.name):
            yield from (np.frombuffer(x.dtype.name.encode(), np.uint8), x.astype(np.float32))
        else:
            yield x


def is_right(case, run):
    for inputs, expected in (map(plain, pair) for pair in case.data_sets):
        outputs = list(run(inputs))
        if cast := PARTLY_UNDEFINED.match(case.name):
            count = 2 ** int(cast[4])
            raised = inputs[0] + (0 if cast[3] else count // 2)
            inside = (raised >= 0) & (raised < count)
            outputs, expected = ([x[inside]] for (x,) in (outputs, expected))
        outputs, expected = list(comparable(outputs)), list(comparable(expected))
        atol = ABSOLUTE_TOLERANCES.get(case.name, case.atol)
        try:
            Runner.assert_similar_outputs(expected, outputs, case.rtol, atol)
        except Exception:
            return False
    return True


def is_sound(case):
    """ONNX's own evaluator fails some cases, which then prove nothing."""
    reference = ReferenceEvaluator(case.model)
    names = reference.input_names
    return is_right(case, lambda given: reference.run(None, dict(zip(names, given, strict=True))))


@pytest.fixture(scope="module")
def verdicts():
    found = {"passed": [], "wrong": [], "refused": []}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in load_model_tests(kind="node"):
            if RANDOM.match(case.name):
                continue
            try:
                if is_right(case, backend.prepare(case.model).run):
                    found["passed"].append(case.name)
                elif is_sound(case):
                    found["wrong"].append(case.name)
            except opdock.Error as error:
                found["refused"].append((case, str(error)))
    return found


def test_none_is_wrong(verdicts):
    assert verdicts["wrong"] == []


def test_nearly_all_pass(verdicts):
    assert len(verdicts["passed"]) >= FEWEST_PASSES


def test_a_refusal_names_the_nodes_own_operator(verdicts):
    unnamed = {
        case.name: message
        for case, message in verdicts["refused"]
        if not any(re.search(rf"(::|'|the ){n.op_type}\b", message) for n in case.model.graph.node)
    }
    assert unnamed == {}


def test_the_rest_of_the_interface():
    x = np.float32([[1, -2]])
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:99")
    assert backend.run_node(helper.make_node("Relu", ["x"], ["y"]), [x]).y.tolist() == [[1, 0]]
    g = Graph()
    g.Neg(g.feed(x, name="x"), outputs=["y"])
    onnx.save(g.model(), "model.onnx")
    for source in (g.model(), g.model().SerializeToString(), "model.onnx"):
        for inputs in (x, [x], {"x": x}):
            assert backend.prepare(source).run(inputs)["y"].tolist() == [[-1, 2]]
    with pytest.raises(opdock.Error, match="takes 1 inputs, not 2"):
        backend.run_model(g.model(), [x, x])
