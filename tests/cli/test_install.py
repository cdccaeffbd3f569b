import os
import shutil
import subprocess
from pathlib import Path

import pytest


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
    shutil.rmtree(tree)
    for program in ["./predict-static", "./opdock-static"]:
        assert output_of(program, "1x3", model) == "y [1, 2] 8 22\n"
        # With the tree gone, only a reader that is linked in can open this.
        printed = output_of(program, "1x2", model.parent / "onnx/functions.onnx")
        assert printed == "v5 [1, 2] -1.26424 -3.45866\n"
