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
