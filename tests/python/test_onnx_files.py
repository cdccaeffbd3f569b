"""ONNX files as people have them: good and bad, from Python and from the command."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Graph, assert_same, in_opdock, in_runtime, port

import opdock

f32, i64 = np.float32, np.int64
X, W = f32([[1, 2, 3], [-4, 5, -6]]), f32([[1, 0], [2, -1], [0, 3]])
Y = np.maximum(X @ W, 0)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 99\n" % (b"a" * 64)
each = pytest.mark.parametrize


def layer():
    g = Graph()
    product = g.MatMul(
        g.input(f32, ["batch", 3], "x"), g.constant(W, "w"), outputs=["product"], name="dense"
    )
    model = g.model(port(g.Relu(product, outputs=["y"]), f32, ["batch", 2]))
    helper.set_model_props(model, {"licence": "none"})
    return model


def saved(content, path="model.onnx"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def refusal(path, feeds=None):
    with pytest.raises(opdock.Error) as caught:
        opdock.Model(path).predict(feeds)
    return str(caught.value)


def command(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "opdock", *arguments],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_ports_metadata_and_inner_values():
    for model in (
        opdock.Model(saved(layer())),
        opdock.Model.from_bytes(layer().SerializeToString()),
    ):
        assert model.inputs == [opdock.Port("x", f32, (None, 3), ("batch", None))]
        assert model.outputs == [opdock.Port("y", f32, (None, 2), ("batch", None))]
        assert model.metadata["licence"] == "none"
        assert_same([model.predict(X)["y"]], [Y])
    assert_same([opdock.Model("model.onnx", outputs="product").predict(X)["product"]], [X @ W])


@each(
    "feeds, cause",
    [
        ({"x": X[:, :2]}, r"'x' should be float32\[batch, 3\].*axis 1 is 2, not 3"),
        ({"x": X[0]}, "'x' should be.*rank 1, not 2"),
        ({"x": i64(X)}, "'x' should be float32.*but is int64"),
        ({"x": X, "z": X}, "no input 'z'; its inputs are x"),
        ({}, "'x'"),
    ],
)
def test_a_feed_that_does_not_fit(feeds, cause):
    model = opdock.Model(saved(layer()))
    for _ in range(2):  # before and after there is a plan
        with pytest.raises(opdock.Error, match=cause):
            model.predict(feeds)
        assert_same([model.predict(X)["y"]], [Y])


def test_an_error_in_a_run_names_the_node():
    model = layer()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    assert "'dense'" in refusal(saved(model), X[:, :2])


def changed(change):
    model = layer()
    change(model, model.graph)
    return model


def one_node(kind, *inputs, opset=21, **attributes):
    g = Graph(opset)
    g.op(kind, g.input(f32, name="x"), *inputs, **attributes)
    return g.model()


def with_weight(**fields):
    return changed(lambda _, g: g.initializer[0].CopyFrom(TensorProto(name="w", **fields)))


def with_sparse_weight(indices, shape):
    model = changed(lambda _, g: g.ClearField("initializer"))
    values, places = numpy_helper.from_array(W[W != 0], "w"), numpy_helper.from_array(i64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, shape))
    return model


def nested_branches(depth):
    inner = Graph()
    graph = inner.graph(inner.Neg("x"))
    for level in range(depth):
        g, other = Graph(prefix=f"a{level}_"), Graph(prefix=f"b{level}_")
        graph = g.graph(g.If("flag", then_branch=graph, else_branch=other.graph(other.Abs("x"))))
    graph.input.extend([port("x", f32), port("flag", "?", [])])
    return helper.make_model(graph, opset_imports=inner.opsets())


def nested_calls(depth, calls=1, innermost="Identity"):
    g = Graph()
    for level in range(depth):
        body = Graph()
        value = body.input(None)
        for _ in range(calls):
            value = body.op(f"local::F{level - 1}" if level else innermost, value)
        g.functions.append(body.function(f"F{level}", value))
    g.op(f"local::F{depth - 1}", g.input(f32, name="x"), outputs=["y"])
    return g.model()


BAD_MODELS = {
    "cut short": layer().SerializeToString()[:70],
    "no graph": changed(lambda m, _: m.ClearField("graph")),
    "no valid protobuf": layer().SerializeToString() + b"\x38\x01",
    "which opset": changed(lambda m, _: m.ClearField("opset_import")),
    "opset 99, and the newest.*older opset": one_node("Relu", opset=99),
    "opset 6, and the oldest supported is 7": one_node("Add", "x", opset=6),
    "cycle.*'(y|product)'": changed(lambda _, g: g.node[0].input.__setitem__(0, "y")),
    "'product' is written twice": changed(lambda _, g: g.node.append(g.node[0])),
    "writes 'x', which is an input": changed(
        lambda _, g: g.node.append(helper.make_node("Neg", ["w"], ["x"]))
    ),
    r"'dense' \(MatMul\): it reads 'w', which no": changed(
        lambda _, g: g.ClearField("initializer")
    ),
    "the output 'z'": changed(lambda _, g: g.output.append(port("z"))),
    "no outputs": changed(lambda _, g: g.ClearField("output")),
    "'w'.*24 bytes, but it has 20": with_weight(data_type=1, dims=[3, 2], raw_data=bytes(20)),
    "'w'.*24 bytes, but it has 4": with_weight(data_type=1, dims=[3, 2], float_data=[1]),
    "'w'.*but it has 0": with_weight(data_type=1, dims=[1 << 20, 1 << 20]),
    "'w'.*-3": with_weight(data_type=1, dims=[-3, 2]),
    "'w'.*but 1 strings": with_weight(data_type=8, dims=[2], string_data=[b"a"]),
    "'w'.*complex": with_weight(data_type=14),
    "'w'.*element type 99": with_weight(data_type=99),
    "'w'.*index 6 is outside": with_sparse_weight([0, 2, 3, 6], [3, 2]),
    "'w'.*indices do not fit": with_sparse_weight([0, 2], [3, 2]),
    "Concat node.*'axis' is missing": one_node("Concat"),
    "Concat node.*'axis' has the wrong type": one_node("Concat", axis=1.0),
    "Gelu node.*unknown value 'fast'": one_node("Gelu", approximate="fast"),
    "Reshape node.*input 1 is missing": one_node("Reshape"),
    "Git LFS pointer.*git lfs pull": LFS_POINTER,
    "PyTorch file.*torch.onnx.export": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    # The limits.
    "nested deeper than the limit of 16": nested_branches(17),
    "nested deeper than the limit of 64": nested_calls(65),
    r"F0.*nested deeper than the limit of 64": nested_calls(1, innermost="local::F0"),
    "more nodes than the limit of 1000000": nested_calls(7, calls=10),
    "names than the limit of 10000000": layer().SerializeToString() + b"\x28\x01" * 10_000_000,
    "sparse.*limit is 268435456": with_sparse_weight([0, 2, 3, 5], [1 << 20, 1 << 20]),
    "limit of rank": changed(lambda _, g: g.input.append(port("z", f32, [1] * 99))),
}


@each("cause", BAD_MODELS)
def test_a_bad_file_gets_its_cause(cause):
    message = refusal(saved(BAD_MODELS[cause]))
    assert re.search(f"model.onnx.*{cause}", message), message


@each("member", ["archive/data.pkl", "model/archive_format", "serialized_exported_program.json"])
def test_pytorchs_archives_say_how_to_export(member):
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("archive/data/0", bytes(2000))
        archive.writestr(member, b"")
    assert "torch.onnx.export" in refusal("model.pt")
    assert "torch.onnx.export" in command("describe", "--model", "model.pt", status=1)


def test_a_file_that_is_cut_anywhere_says_so():
    model = layer()
    model.ClearField("metadata_props")
    whole = model.SerializeToString()
    for size in range(3, len(whole)):
        assert "cut short" in refusal(saved(whole[:size])), size


def test_what_is_just_within_the_limits_runs():
    assert_same(in_opdock(nested_calls(64, innermost="Neg"))({"x": X}), [-X])
    assert_same(in_opdock(nested_branches(16))({"x": X, "flag": np.True_}), [-X])


@each("indices", [[0, 2, 3, 5], np.argwhere(W)])
def test_sparse_initializers(indices):
    assert_same(in_opdock(with_sparse_weight(indices, [3, 2]))({"x": X}), [Y])


@each("element", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 17, 19, 21, 22])
def test_elements_in_typed_fields_and_in_bytes(element):
    values = i64([0, 1, -2, 7, -6]).astype(helper.tensor_dtype_to_np_dtype(element))
    g = Graph()
    g.initializers.append(helper.make_tensor("listed", element, [5], values))
    outputs = [g.Identity(x) for x in ("listed", values)]
    typed = [helper.make_tensor_value_info(name, element, [5]) for name in outputs]
    assert_same(in_opdock(g.model(*typed))({}), [values, values])


def external(location, **more):
    entries = [{"key": k, "value": str(v)} for k, v in {"location": location, **more}.items()]
    return with_weight(data_type=1, dims=[3, 2], data_location=1, external_data=entries)


@each("location, offset", [("w.bin", 0), ("./parts/w.bin", 3), ("w.bin", (1 << 31) + 4096)])
def test_weights_in_another_file(location, offset):
    with open(saved(b"", f"folder/{location}"), "wb") as file:
        file.seek(offset)  # a hole takes no room
        file.write(W.tobytes())
    path = saved(external(location, offset=offset, length=24), "folder/model.onnx")
    assert_same([opdock.Model(path).predict(X)["y"]], [Y])


@each("folder", ["", "onnx/"])
def test_the_layout_of_hugging_faces_cache(folder):
    snapshot = Path("models--a--b/snapshots/0123", folder)
    snapshot.mkdir(parents=True)
    files = {"model.onnx": external("model.onnx_data"), "model.onnx_data": W.tobytes()}
    for number, (name, content) in enumerate(files.items()):
        blob = saved(content, f"models--a--b/blobs/{number}")
        (snapshot / name).symlink_to(os.path.relpath(blob, snapshot))
    assert_same([opdock.Model(snapshot / "model.onnx").predict(X)["y"]], [Y])


@each(
    "location, more, cause",
    [
        ("{here}/folder/w.bin", {}, "the path is absolute"),
        ("../outside.bin", {}, "leads out of the model's folder"),
        ("parts/../../outside.bin", {}, "leads out of the model's folder"),
        ("link.bin", {}, "leads out of the model's folder"),
        ("absent.bin", {}, "absent.bin.*No such file"),
        ("parts", {}, "no regular file"),
        ("", {}, "does not name"),
        ("parts/pointer.bin", {}, "pointer.bin' is a Git LFS pointer"),
        ("w.bin", {"offset": 4}, "w.bin' is cut short"),
        ("w.bin", {"offset": 2**64 - 1}, "w.bin' is cut short"),
        ("w.bin", {"offset": -1}, "no number of bytes"),
        ("w.bin", {"length": 20}, "24 bytes, but it has 20"),
    ],
)
def test_weights_that_cannot_be_had(location, more, cause):
    saved(W.tobytes(), "folder/w.bin")
    saved(LFS_POINTER, "folder/parts/pointer.bin")
    Path("folder/link.bin").symlink_to(Path("..", saved(W.tobytes(), "outside.bin")))
    model = external(location.format(here=Path.cwd()), **more)
    message = refusal(saved(model, "folder/model.onnx"), X)
    assert re.search(f"model.onnx: .*{cause}", message), message


def test_a_model_in_memory_has_no_folder():
    saved(W.tobytes(), "w.bin")
    with pytest.raises(opdock.Error, match="w.bin"):
        opdock.Model.from_bytes(external("w.bin").SerializeToString())


def test_another_domains_node_is_a_plugins_operator(plugin):
    path = saved(one_node("tests::Cube", outputs=["y"]))
    assert_same([opdock.Model(path).predict(X)["y"]], [X**3])
    np.save("x.npy", X)
    run = ["run", "--model", path, "--input", "x=x.npy", "--output-dir", "out"]
    assert re.search("tests::Cube.*--plugin", command(*run, status=1), re.DOTALL)
    command(*run, "--plugin", plugin.path)
    assert_same([np.load("out/y.npy")], [X**3])


def test_all_that_is_missing_is_listed_at_once():
    g = Graph()
    x = g.op("mine::Second", g.op("mine::First", g.Unheard(g.input(f32))))
    first, second = g.inner(), g.inner()
    branches = first.graph(first.op("yours::Inner", x)), second.graph(second.op("mine::First", x))
    g.If(g.input("?"), then_branch=branches[0], else_branch=branches[1])
    message = refusal(saved(g.model()))
    for part in ("4 unknown", "Unheard", "mine::First", "mine::Second", "yours::Inner", "--plugin"):
        assert part in message


@each("is_constant", [False, True])
def test_ctrl_c_ends_an_endless_loop(is_constant):
    g = Graph()
    body = g.inner()
    _, going, total = body.input(i64, []), body.input("?", []), body.input(f32, [])
    limit = i64(2**62) if is_constant else g.input(i64, [], "limit")
    g.Loop(limit, np.True_, f32(0), body=body.graph(going, body.Add(total, f32(1))), outputs=["y"])
    model = opdock.Model(saved(g.model()))
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.predict({} if is_constant else {"limit": i64(2**62)})
    timer.join()
    assert is_constant or model.predict({"limit": i64(3)}) == {"y": 3}


@each("path", ["folder/model.onnx", "folder"])
def test_the_commands(path):
    saved(layer(), "folder/model.onnx")
    np.save("x.npy", X)
    command("run", "--model", path, "--input", "x=x.npy", "--output-dir", "out")
    assert_same([np.load("out/y.npy")], [Y])
    assert re.search(r"x +float32\[batch, 3\]", command("describe", "--model", path))
    assert "[1, 2]" in command("inspect", "--model", path)
    assert "[7, 2]" in command("inspect", "--model", path, "--dim", "batch=7")
    assert "Product" in command("bench", "--model", path, "--dim", "batch=7", "--seconds", "0")


@each(
    "arguments, cause",
    [
        (["bench", "--dim", "length=7"], "no input has the dimension 'length'; there are batch"),
        (["inspect", "--dim", "batch=many"], "gives no size"),
        (["run", "--input", "x=w.npy"], "axis 1 is 2, not 3"),
        (["run"], "'x'"),
    ],
)
def test_the_commands_say_what_does_not_fit(arguments, cause):
    np.save("w.npy", W)
    assert cause in command(*arguments, "--model", saved(layer()), status=1)


SEEDS = sorted((Path(__file__).parents[1] / "data" / "onnx").iterdir())


@each("path", SEEDS, ids=lambda path: path.stem)
def test_a_bundle_keeps_ports_and_results(path):
    command("export", "--model", str(path), "--bundle", "model.opdock")
    model, bundle = opdock.Model(path), opdock.Model("model.opdock")
    assert (bundle.inputs, bundle.outputs) == (model.inputs, model.outputs)
    rng = np.random.default_rng(0)
    for size in (2, 3):
        feeds = {
            p.name: np.asarray(rng.uniform(0, 3, [n or size for n in p.shape])).astype(p.dtype)
            for p in model.inputs
        }
        results = list(model.predict(feeds).values())
        assert_same(results, in_runtime(onnx.load(path))(feeds), 1e-5)
        assert_same(bundle.predict(feeds).values(), results)


def saved_case(name, model, *data_sets):
    saved(model, f"cases/{name}/model.onnx")
    for number, pair in enumerate(data_sets):
        for role, array in zip(["input", "output"], pair, strict=True):
            saved(
                numpy_helper.from_array(array), f"cases/{name}/test_data_set_{number}/{role}_0.pb"
            )


def test_conform_takes_onnxs_test_folders(plugin):
    saved_case("right", layer(), (X, Y), (X[:1], Y[:1]), (X[:0], Y[:0]))
    saved_case("wrong", layer(), (X, Y), (X, Y + 0.1))
    g = Graph()
    saved_case("custom", g.model(port(g.op("tests::Cube", g.feed(X)), f32, X.shape)), (X, X**3))
    assert "1 passed" in command("conform", "cases/right")
    report = command("conform", "cases", "--verbose", status=1)
    for part in ("1 passed", "1 failed", "1 skipped", "'y' of data set 1", "defines tests::Cube"):
        assert part in report
    assert "1 passed" in command("conform", "cases/custom", "--plugin", plugin.path)
    saved(b'{"atol": 0.2}', "cases/wrong/data.json")
    assert "2 passed" in command("conform", "cases")
