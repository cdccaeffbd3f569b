"""The gradient of each of ONNX's node cases, against differences of its results."""

import re
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import opdock

# Their gradients pass straight through a rounding, or are not those of the values that they read.
NOT_SMOOTH = re.compile("quantize|qlinear|cast|dropout|bernoulli|random|range|onehot|expanded")
# The inputs that get none: statistics, tables of angles, sizes and regions.
CONSTANTS = {
    "BatchNormalization": {3, 4},
    "RotaryEmbedding": {1, 2},
    "Clip": {1, 2},
    "Resize": {1, 2},
    "Upsample": {1},
    "RoiAlign": {1},
    "MaxRoiPool": {1},
}
WITHOUT_GRADIENT = {"Loop", "Scan"}


def floats(values):
    return np.asarray(values, np.float32)


def smooth_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        graph = case.model.graph
        if NOT_SMOOTH.search(case.name) or len(graph.node) != 1:
            continue
        inputs, outputs = (
            [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]
            for values in case.data_sets[0]
        )
        if not all(isinstance(x, np.ndarray | np.generic) for x in inputs + outputs):
            continue
        node = graph.node[0]
        feeds = {port.name: np.asarray(x) for port, x in zip(graph.input, inputs, strict=False)}
        fixed = {node.input[i] for i in CONSTANTS.get(node.op_type, ()) if i < len(node.input)}
        varied = [
            name
            for name, x in feeds.items()
            if x.dtype == np.float32 and x.size and np.isfinite(x).all() and name not in fixed
        ]
        first = np.asarray(outputs[0])
        if varied and first.dtype == np.float32 and first.size and np.isfinite(first).all():
            yield case, feeds, varied


def check(case, feeds, varied):
    """Returns the inputs whose gradients are wrong."""
    random = np.random.default_rng(1)
    try:
        model = opdock.Model.from_bytes(case.model.SerializeToString())
        output = case.model.graph.output[0].name
        model.predict(feeds)
    except opdock.Error:
        return []  # the test of the results says which are refused
    # Away from the ties and the kinks that the cases like to sit on.
    for name in varied:
        x = feeds[name]
        feeds[name] = floats(
            x * random.uniform(0.9, 0.99, x.shape) + random.uniform(0.001, 0.009, x.shape)
        )

    def forward(**changed):
        return model.predict(feeds | changed)[output].astype(np.float64)

    y = forward()
    if not np.isfinite(y).all():
        return []  # they have left its domain
    seed = floats(random.normal(size=y.shape))
    types = opdock.Workspace()
    for name, value in (model.weights | feeds).items():
        types[name] = value
    types.freeze([name for name in model.weights | feeds if name not in varied])
    step, names = model.net.differentiate(
        output, varied, output_gradients={output: "seed"}, types=types
    )
    found = {}
    if names:
        session = opdock.Session(step, workspace=types, outputs=list(names.values()))
        found = session.run({"seed": seed})
    wrong = []
    for name in varied:
        x = feeds[name]
        gradient = found[names[name]] if name in names else np.zeros_like(x)
        if isinstance(gradient, opdock.RowSparse):
            gradient = gradient.toarray()
        assert gradient.shape == x.shape
        direction = random.normal(size=x.shape) * np.clip(abs(x), 0.05, 1)
        errors = []
        for h in (1e-2, 2e-3, 3e-4):
            above, below = (floats(x + s * direction) for s in (h, -h))
            terms = gradient * (above.astype(np.float64) - below) / (2 * h)
            slope = ((forward(**{name: above}) - forward(**{name: below})) * seed).sum() / (2 * h)
            noise = 2e-7 * np.linalg.norm(y * seed) / h
            errors.append(abs(slope - terms.sum()) - 0.01 * np.linalg.norm(terms) - noise)
        if not np.nanmin(errors) <= 1e-6:
            wrong.append(f"{case.name}: {name}")
    return wrong


def test_the_gradients_of_the_node_cases():
    wrong, lacking, checked = [], set(), 0
    for case, feeds, varied in smooth_cases():
        try:
            wrong += check(case, feeds, varied)
            checked += 1
        except opdock.Error as error:
            if "a gradient is needed" in str(error):
                lacking.add(case.model.graph.node[0].op_type)
            else:
                wrong.append(f"{case.name}: {error}")
    assert not wrong, "\n".join(wrong).replace("\n  ", " ")
    assert lacking == WITHOUT_GRADIENT
    assert checked > 700
