"""What a plugin's author does with the installed tree: scaffolds and examples."""

import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["OPDOCK"]).parents[1]
EXAMPLES = ["running_sum", "interactions", "whole_powers", "minimal_device", "subgraph_device"]
EXAMPLES += ["lion"]
# No optimisation and one GPU, as compiling is most of this file's time.
QUICK = {"CMAKE_BUILD_TYPE": "None", "CUDAARCHS": "90-real"}
STRICT = dict.fromkeys(["CFLAGS", "CXXFLAGS"], "-Wall -Wextra -Wpedantic -Werror")


def output_of(*command, **variables):
    env = {**os.environ, **QUICK, **variables}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authors")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return Path(shutil.move(folder / "first", folder / "moved"))


@pytest.fixture
def opdock(opdock, tree):
    opdock.program = tree / "bin/opdock"
    return opdock


@pytest.fixture(scope="module")
def scaffold(tree):
    """Writes and builds a project, once for each name, and returns its plugin."""

    def build(name, language, **variables):
        project = tree.parent / "my projects" / name
        if not project.exists():
            output_of(tree / "bin/opdock", "new-plugin", project, "--lang", language)
            output_of("cmake", "-S", project, "-B", project / "build", **variables)
            output_of("cmake", "--build", project / "build")
        return project / f"build/{name}.so"

    return build


@pytest.fixture(scope="module")
def example(tree):
    """Gives an example's plugin. One project holds them all, so that CMake starts once."""
    project = tree.parent / "examples"
    project.mkdir()
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(examples C CXX)"]
    lines += [
        f'add_subdirectory("{sources(tree, name)}" {name})' for name in [*EXAMPLES, "safetensors"]
    ]
    (project / "CMakeLists.txt").write_text("\n".join(lines))
    output_of("cmake", "-S", project, "-B", project, f"-DCMAKE_PREFIX_PATH={tree}", **STRICT)
    output_of("cmake", "--build", project)
    return lambda name: project / name / f"{name}.so"


def sources(tree, name):
    return tree / "share/opdock/examples/plugins" / name


def conform(opdock, plugin, *more):
    report = opdock.json("conform", "--plugin", plugin, *more)
    assert (report["failed"], report["untested"]) == (0, [])
    return report


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_a_scaffold_conforms_and_needs_only_the_system(opdock, scaffold, language):
    plugin = scaffold(f"in_{language}", language, **STRICT)
    report = conform(opdock, plugin)
    assert report["passed"] >= 4 and report["skipped"] == 0
    assert not re.search("libopdock|boost|protobuf", output_of("readelf", "-d", plugin))


def test_the_cuda_scaffold_conforms_in_emulation(opdock, scaffold, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    plugin = scaffold("in_cuda", "cuda")
    report = conform(opdock, plugin)
    passed = [result["device"] for result in report["cases"] if result["result"] == "passed"]
    assert sorted(passed) == ["cpu"] * 4 + ["emulated_cuda:0"] * 4
    if shutil.which("nvcc"):
        assert "dormant" in opdock("ops", "in_cuda::ScaledSquare", "--plugin", plugin).stdout
        listed = {p["name"]: p for p in opdock.json("plugins", "--plugin", plugin)["plugins"]}
        (dormant,) = listed["in_cuda"]["dormant"]
        assert (dormant["device"], dormant["kernels"]) == ("cuda", 2)


def test_one_host_loads_plugins_of_three_toolchains(opdock, scaffold, write_net, x):
    plugins = {
        "in_cpp": scaffold("in_cpp", "cpp", **STRICT),
        "clang": scaffold("clang", "cpp", CXX="clang++-22", CXXFLAGS="-stdlib=libc++"),
        "old_strings": scaffold("old_strings", "cpp", CXXFLAGS="-D_GLIBCXX_USE_CXX11_ABI=0"),
    }
    imports = {name: output_of("nm", "-D", "-u", "-C", file) for name, file in plugins.items()}
    assert "std::__cxx11::basic_string" in imports["in_cpp"]
    assert "std::__1::basic_string" in imports["clang"]
    assert "std::string::" in imports["old_strings"]

    load = [word for file in plugins.values() for word in ("--plugin", file)]
    layers = [(f"{name}::ScaledSquare", ["x"], ["x"], {"scale": 0.5}) for name in plugins]
    opdock("run", "--net", write_net(*layers), *x, *load, "--output", "x", "--output-dir", "out")
    np.testing.assert_allclose(np.load("out/x.npy"), np.load("x.npy") ** 8 / 128)

    # Each one throws and catches an exception, and passes its message on.
    np.save("dy.npy", np.zeros(5, np.float32))
    for name in plugins:
        net = write_net((f"{name}::ScaledSquareGradient", ["x", "dy"], ["dx"]))
        message = opdock.refuses("run", "--net", net, *x, "--input", "dy=dy.npy", *load)
        assert "'dy' should have the shape [2, 3], but has [5]" in message


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_conforms(opdock, tree, example, name):
    lines = (sources(tree, name) / "cases.jsonl").read_text().splitlines()
    # A device is offered every installed case, which takes long and shows no more than these.
    filters = [f"--filter={op}" for op in ("Relu*", "Tanh", "Alias", "fuser::Chain")]
    results = conform(opdock, example(name), *(filters if "device" in name else []))["cases"]
    passed = {result["name"] for result in results if result["result"] == "passed"}
    assert {json.loads(line)["name"] for line in lines} <= passed


def test_the_rust_example_conforms(opdock, tree):
    if shutil.which("cargo") is None:
        pytest.skip("there is no cargo")
    project = sources(tree, "rust_reverse")
    manifest = "--manifest-path", project / "Cargo.toml"
    output_of("cargo", "build", "--offline", *manifest, "--target-dir", ".", RUSTFLAGS="-Dwarnings")
    report = conform(opdock, "debug/librust_reverse.so", project / "cases.jsonl")
    assert report["passed"] >= 2 and report["skipped"] == 0


def test_the_sparse_example_trains_with_no_fallback(opdock, tree, example):
    job = sources(tree, "interactions") / "job.json"
    result = opdock.json("train", job, "--plugin", example("interactions"), "--fallback", "fail")
    assert result["test_accuracy"] == 1


def test_the_subgraph_device_compiles_equal_chains_once(opdock, example, write_net, x, monkeypatch):
    monkeypatch.setenv("FUSER_VERBOSE", "1")
    chains = [("Abs", "x", "a"), ("Tanh", "a", "b"), ("Abs", "b", "c"), ("Tanh", "c", "d")]
    net = write_net(*[(op, [source], [target]) for op, source, target in chains])
    run = "run", "--net", net, *x, "--plugin", example("subgraph_device"), "--output-dir", "out"
    run += "--device", "fuser:0", "--fallback", "fail", "--output", "d"
    for more, compiled in [((), "Abs Tanh Abs Tanh"), (("--output", "b"), "Abs Tanh")]:
        assert re.findall("compiled '(.*)'", opdock(*run, *more).stderr) == [compiled]
        expected = np.tanh(np.tanh(np.abs(np.load("x.npy"))))
        np.testing.assert_allclose(np.load("out/d.npy"), expected, rtol=1e-6)


def test_an_engine_is_timed_on_the_cases_beside_its_plugin(opdock, example):
    compare = "compare", "--plugin", example("whole_powers"), "--seconds", 0, "--elements", 500
    report = opdock.json(*compare)
    assert [row["case"] for row in report["rows"]] == [f"Pow/whole_{n}" for n in range(3, 7)]
    assert {row["steps"] for row in report["rows"]} == {"Pow [whole_powers:WHOLE_POWERS]"}
    assert report["not_timed"] == []


def test_a_device_is_timed_beside_the_cpu_and_keeps_its_rewrite(opdock, example, write_net, x):
    plugin = "--plugin", example("subgraph_device")
    rows = opdock.json("compare", *plugin, "--seconds", 0, "--elements", 500)["rows"]
    assert {row["case"]: row["default_steps"] for row in rows} == {
        "Chain/three": None,
        "Tanh/claimed": "Tanh [cpu]",
    }
    run = "run", "--net", write_net(("Tanh", ["x"], ["y"])), *x, *plugin
    assert "cannot be turned off" in opdock.refuses(*run, "--disable-rewrite", "fuser_chains")


def safetensors(data, **tensors):
    """Each tensor is (dtype, shape, offsets)."""
    keys = "dtype", "shape", "data_offsets"
    header = {name: dict(zip(keys, entry, strict=True)) for name, entry in tensors.items()}
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def test_the_reader_example_gives_weights(opdock, example, write_net, x):
    plugin = "--plugin", example("safetensors")
    run = "run", "--net", write_net(("FC", ["x", "w", "b"], ["y"])), *x, "--init", "file", *plugin
    data = np.arange(8, dtype=np.float32).tobytes()
    w, b = ("F32", [2, 3], [0, 24]), ("F32", [2], [24, 32])
    Path("file").write_bytes(safetensors(data, w=w, b=b))
    opdock(*run, "--output-dir", ".")
    assert np.load("y.npy").tolist() == [[10, 17], [-1, -15]]
    assert "give it as the init file" in opdock.refuses("run", "--model", "file", *plugin)
    readers = {p["name"]: p["readers"] for p in opdock.json("plugins", *plugin)["plugins"]}
    assert readers["safetensors"] == readers["cpu"] == 1

    for contents, cause in [
        (safetensors(data, w=w, b=b)[:20], "cut short in its header"),
        (safetensors(data[:-1], w=w, b=b), "the tensor 'b': its bytes are not in the file"),
        (safetensors(data, w=("F32", [2, 4], [0, 24])), "takes 32 bytes, but it has 24"),
        (safetensors(data, w=("F32", [-1], [0, 24])), "lists of sizes"),
        (safetensors(data, w=("F8_E5M2", [24], [0, 24])), "F8_E5M2 is not supported"),
    ]:
        Path("file").write_bytes(contents)
        assert cause in opdock.refuses(*run)
