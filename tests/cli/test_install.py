import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


def check_personalising(tree):
    """A classifier of noise learns to tell red pictures from blue ones."""
    draw = np.random.default_rng(0)
    np.savez("noise.npz", data=draw.random((8, 3, 6, 6), np.float32), labels=np.arange(8) % 4)
    layers = [{"type": "Conv", "size": 8, "kernel": 3}, {"type": "Relu"}, {"type": "FC"}]
    files = {name: f"noise.npz:{name}" for name in ("data", "labels")}
    job = {"data": {"format": "npz", "train": files}, "layers": layers}
    job |= {"loss": {"type": "SoftmaxWithLoss"}, "optimizer": {"type": "sgd"}}
    job |= {"schedule": {"epochs": 1, "batch_size": 8, "rate": 0.1}}
    Path("job.json").write_text(json.dumps(job))
    output_of(tree / "bin/opdock", "train", "job.json", "--output-dir", "noise")
    output_of(tree / "bin/opdock", "export", "--model", "noise", "--onnx", "noise.onnx")
    for name, colour in {"red": b"\xff\0\0", "blue": b"\0\0\xff"}.items():
        Path(f"{name}.ppm").write_bytes(b"P6\n6 6\n255\n" + 36 * colour)
    printed = output_of(
        "./personalise", "noise.onnx", "relu1", "mine.onnx", "0", "red.ppm", "1", "blue.ppm"
    )
    assert float(printed.split()[-1]) < 0.01
    np.save("two.npy", np.float32([[-1, -1, 1], [1, -1, -1]]).repeat(36).reshape(2, 3, 6, 6))
    output_of(
        tree / "bin/opdock",
        "run",
        "--model",
        "mine.onnx",
        "--input",
        "data=two.npy",
        "--output-dir",
        "mine",
    )
    assert np.load("mine/class.npy").tolist() == [1, 0]


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.install
def test_a_moved_tree_runs_the_suite_and_builds_a_plugin(opdock):
    build = Path(os.environ["OPDOCK"]).parents[1]
    output_of("cmake", "--install", build, "--prefix", "first")
    tree = Path(shutil.move("first", "moved here")).resolve()
    opdock.program = tree / "bin/opdock"
    assert opdock.json("plugins")["plugins"][0]["path"].startswith(str(tree))
    assert opdock.json("conform")["passed"] > 700

    example = tree / "share/opdock/examples/plugins/softsign"
    output_of("cmake", "-S", example, "-B", "build", f"-DCMAKE_PREFIX_PATH={tree}")
    output_of("cmake", "--build", "build")
    report = opdock.json("conform", "--plugin", "build/softsign.so", example / "cases.jsonl")
    assert (report["passed"], report["skipped"]) == (2, 0)

    for plugin in ["build/softsign.so", tree / "lib/opdock/plugins/cpu.so"]:
        exported = output_of("nm", "-D", "--defined-only", "--format=just-symbols", plugin)
        assert exported.split() == ["opdock_plugin_entry"]
        assert "libopdock" not in output_of("readelf", "-d", plugin)


@pytest.mark.install
def test_a_c_program_embeds_the_installed_tree(opdock, monkeypatch):
    output_of("cmake", "--install", Path(os.environ["OPDOCK"]).parents[1], "--prefix", "first")
    tree = Path(shutil.move("first", "moved")).resolve()
    example = tree / "share/opdock/examples/embed"
    output_of("cmake", "-S", example, "-B", ".", f"-DCMAKE_PREFIX_PATH={tree}")
    output_of("cmake", "--build", ".")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(tree / "lib/pkgconfig"))
    strict = "-std=c99", "-Wall", "-Wpedantic", "-Werror", f"-Wl,-rpath,{tree}/lib"
    for package in ["opdock", "opdock-static"]:
        flags = output_of("pkg-config", "--cflags", "--libs", package).split()
        output_of("cc", *strict, example / "predict.c", *flags, "-o", package)
    output_of("c++", "-std=c++17", "-fsyntax-only", flags[0], tree / "include/opdock/embed.hpp")
    for part in ["optimizer", "pserver"]:
        if (tree / f"lib/libopdock_{part}.so").exists():
            source = f"#include <opdock/{part}.h>\nint main(void) {{ opdock_{part}_release(0); }}\n"
            Path("part.c").write_text(source)
            flags = output_of("pkg-config", "--cflags", "--libs", f"opdock-{part}").split()
            output_of("cc", *strict, "part.c", *flags, "-o", "part")
            output_of("./part")

    model = Path(__file__).parents[1] / "data/predictor.minidb"
    for program in ["./predict", "./opdock"]:
        assert output_of(program, "1x3", model) == "y [1, 2] 8 22\n"
    check_personalising(tree)
    shutil.rmtree(tree)
    for program in ["./predict-static", "./opdock-static"]:
        assert output_of(program, "1x3", model) == "y [1, 2] 8 22\n"
        # With the tree gone, only a reader that is linked in can open this.
        printed = output_of(program, "1x2", model.parent / "onnx/functions.onnx")
        assert printed == "v5 [1, 2] -1.26424 -3.45866\n"
