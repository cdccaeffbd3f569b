"""What is written as ONNX passes its checker, and gives opdock's results in ONNX Runtime."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_models import difference, in_reference, in_runtime
from test_onnx_nodes import plain

import opdock

f32 = np.float32
CASES = Path(__file__).parents[2] / "conformance/cases"
FEWEST_NODE_CASES, FEWEST_OWN_CASES = 1600, 500
RANDOM = re.compile("bernoulli|dropout|random")


def exported(path="out.onnx"):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    return model


def faults_of(feeds, expected):
    """ONNX's own evaluator has the last word, where ONNX Runtime lacks a kernel or disagrees."""
    try:
        model = exported()
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)[:200]
    feeds = {port.name: feeds[port.name] for port in model.graph.input}
    reports = []
    for runner in (in_runtime, in_reference):
        try:
            pairs = zip(runner(model)(feeds), expected, strict=True)
            reports.append(
                "".join(difference(a, b, 1e-2 if b.itemsize < 4 else 1e-4) for a, b in pairs)
            )
        except Exception as error:
            reports.append(str(error)[:200])
        if not reports[-1]:
            return ""
    return reports[0]


def is_plain(values):
    return all(
        isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" and x.dtype.isbuiltin == 1
        for x in values
    )


@pytest.mark.filterwarnings("ignore")
def test_the_node_cases_come_back_as_they_were_read():
    faults, written = {}, 0
    for case in load_model_tests(kind="node"):
        inputs, outputs = map(plain, case.data_sets[0])
        if RANDOM.search(case.name) or not is_plain(inputs + outputs):
            continue
        feeds = {
            port.name: np.asarray(x) for port, x in zip(case.model.graph.input, inputs, strict=True)
        }
        try:
            model = opdock.Model.from_bytes(case.model.SerializeToString())
            expected = list(model.predict(feeds).values())
            model.export("out.onnx")
        except opdock.Error:
            continue
        written += 1
        if fault := faults_of(feeds, expected):
            faults[case.name] = fault
    assert not faults, "\n".join(f"{name}: {fault!r}" for name, fault in faults.items())
    assert written >= FEWEST_NODE_CASES, written


def array_of(json_tensor):
    return np.array(
        [float(x) if isinstance(x, str) else x for x in json_tensor["data"]], json_tensor["dtype"]
    ).reshape(json_tensor["shape"])


@pytest.mark.filterwarnings("ignore")
def test_the_cases_of_caffe2s_operators():
    """All inputs but the first are weights, as in a real net."""
    faults, written = {}, 0
    for line in (line for file in sorted(CASES.glob("*/*.jsonl")) for line in file.open()):
        case = json.loads(line)
        op = case.get("op", {})
        tensors = list(case.get("inputs", {}).values())
        is_dense = all(
            set(x) == {"dtype", "shape", "data"}
            and x["dtype"] in ("float32", "int32", "int64")
            and x["data"]
            for x in tensors
        )
        if RANDOM.search(case["name"]):
            continue
        if "@" in op.get("type", "@") or "outputs" not in case or not tensors or not is_dense:
            continue
        arrays = {name: array_of(x) for name, x in case["inputs"].items()}
        if not all(np.isfinite(x).all() for x in arrays.values()):
            continue
        Path("net.json").write_text(json.dumps({"ops": [op]}))
        workspace, (first, *_) = opdock.Workspace(), arrays
        for name, value in arrays.items():
            workspace[name] = value
        try:
            net = opdock.Net.load("net.json")
            workspace.export("out.opdock", net, inputs=[first], outputs=op["outputs"][:1])
            expected = list(opdock.Model("out.opdock").predict({first: arrays[first]}).values())
            opdock.Model("out.opdock").export("out.onnx")
        except opdock.Error:
            continue
        written += 1
        if fault := faults_of(arrays, expected):
            faults[case["name"]] = fault
    assert not faults, "\n".join(f"{name}: {fault!r}" for name, fault in faults.items())
    assert written >= FEWEST_OWN_CASES, written


def job_of(data, layers):
    schedule = {"epochs": 1, "batch_size": 8, "rate": 0.1}
    return {
        "data": data,
        "layers": layers,
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "adam"},
        "schedule": schedule,
    }


@pytest.mark.parametrize(
    ("feature", "layers"),
    [
        (
            {"type": "text", "buckets": 50},
            [{"type": "EmbeddingBag", "size": 4, "storage": "row_sparse"}],
        ),
        (
            {"type": "sequence", "unit": "word"},
            [{"type": "Embedding", "size": 4}, {"type": "LSTM", "size": 3, "forget_bias": 1}],
        ),
    ],
)
def test_a_jobs_lists_and_sequences_keep_their_sizes_open(feature, layers):
    Path("rows.csv").write_text("y,x\n" + "a,one two\nb,three\na,one four five\nb,six\n" * 4)
    data = {"format": "csv", "train": "rows.csv", "label": "y", "features": {"x": feature}}
    opdock.train(job_of(data, [*layers, {"type": "FC"}]), output_dir="out")
    opdock.Model("out").export("out.onnx")
    lengths = np.int32([4, 0, 1, 5, 0])
    ids = np.int32(np.arange(25).reshape(5, 5) % 7 if "unit" in feature else np.arange(10))
    feeds = {"x": ids, "x_lengths": lengths}
    for found, expected in zip(
        in_runtime(exported())(feeds), opdock.Model("out").predict(feeds).values(), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_densified_feature_keeps_its_columns():
    Path("rows.csv").write_text("y,x\n" + "a,1 2\nb,3\na,1 4 5\nb,6\n" * 4)
    features = {"x": {"type": "id_list", "buckets": 7}}
    data = {"format": "csv", "train": "rows.csv", "label": "y", "features": features}
    opdock.train(job_of(data, [{"type": "Densify"}, {"type": "FC"}]), output_dir="out")
    opdock.Model("out").export("out.onnx")
    feeds = {"x": np.int64([0, 6, 6, 2, 5, 1]), "x_lengths": np.int32([0, 4, 0, 2, 0])}
    expected = opdock.Model("out").predict(feeds)["scores"]
    np.testing.assert_allclose(in_runtime(exported())(feeds)[0], expected, atol=1e-6)


def test_a_plugins_operator_keeps_its_domain(plugin):
    net = opdock.Net()
    net.add("tests::Cube", "x", "y")
    workspace = opdock.Workspace()
    workspace["x"] = f32([[1, 2]])
    workspace.export("out.onnx", net, inputs=["x"])
    (node,) = exported().graph.node
    assert (node.domain, node.op_type) == ("tests", "Cube")
    assert opdock.Model("out.onnx").predict(f32([[2, 3], [1, 0]]))["y"].tolist() == [
        [8, 27],
        [1, 0],
    ]


def test_all_that_cannot_be_expressed_is_listed_and_nothing_is_written():
    net = opdock.Net()
    net.add("Dropout", "x", ["a", "mask"])
    net.add("MakeTwoClass", "a", "b")
    net.add("MakeTwoClass", "b", "y")
    workspace = opdock.Workspace()
    workspace["x"] = f32([0.5])
    Path("out.onnx").write_text("earlier")
    with pytest.raises(opdock.Error, match=r"(?s)cannot express.*Dropout.*MakeTwoClass.*2 nodes"):
        workspace.export("out.onnx", net, inputs=["x"], outputs=["y"])
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.onnx", "earlier")]
