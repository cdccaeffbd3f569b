"""The CUDA plugin without a GPU, and a third party's kernel on the emulator."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["OPDOCK"]).parents[1]


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_real_plugin_loads_and_says_why_it_has_no_device(opdock, write_net, x, monkeypatch):
    plugin = BUILD / "lib/opdock/devices/cuda.so"
    if not plugin.exists():
        pytest.skip("this build has no CUDA plugin")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    listed = {p["name"]: p for p in opdock.json("plugins", "--plugin", plugin)["plugins"]}
    assert listed["cuda"]["kernels"] > 50
    (cuda,) = (d for d in opdock.json("devices")["devices"] if d["name"].startswith("cuda"))
    assert not cuda["available"]
    assert "driver" in cuda["note"] or "no CUDA-capable device" in cuda["note"]

    run = ("run", "--net", write_net(("Relu", ["x"], ["y"])), *x, "--output", "y")
    assert cuda["note"] in opdock.refuses(*run, "--output-dir", "out", "--device", "cuda:0")
    opdock(*run, "--output-dir", "out", "--plugin", plugin)


@pytest.mark.parametrize("name", ["devices/cuda.so", "engines/nccl.so"])
def test_a_plugin_with_cudas_runtime_inside_stays_mapped_and_passes_its_checks(opdock, name):
    plugin = BUILD / "lib/opdock" / name
    if not plugin.exists():
        pytest.skip(f"this build has no {plugin.name}")
    assert "NODELETE" in subprocess.check_output(["readelf", "--dynamic", plugin], text=True)
    report = opdock.json("conform", "--plugin", plugin, "--filter", "none", status=1)
    assert {check["result"] for check in report["checks"]} == {"passed"}


def test_the_emulator_is_no_back_end(opdock, write_net, x):
    assert "emulated" not in opdock("devices").stdout
    net = write_net(("Relu", ["x"], ["y"]))
    assert "emulated_cuda" in opdock.refuses(
        "bench", "--net", net, *x, "--device", "emulated_cuda:0"
    )


@pytest.mark.install
def test_a_third_party_kernel_runs_on_the_emulator_of_a_moved_tree(opdock):
    succeed("cmake", "--install", BUILD, "--prefix", "first")
    tree = Path(shutil.move("first", "moved")).resolve()
    opdock.program = tree / "bin/opdock"
    examples = tree / "share/opdock/examples/plugins"
    for name, targets in (("softsign", "softsign"), ("softsign_cuda", "softsign_emulated")):
        succeed("cmake", "-S", examples / name, "-B", name, f"-DCMAKE_PREFIX_PATH={tree}")
        succeed("cmake", "--build", name, "--target", targets)
    conform = ["conform", examples / "softsign/cases.jsonl", "--device", "emulated_cuda:0"]
    conform += ["--fallback", "fail"]
    conform += [
        "--plugin",
        "softsign/softsign.so",
        "--plugin",
        "softsign_cuda/softsign_emulated.so",
    ]
    report = opdock.json(*conform)
    assert (report["passed"], report["skipped"]) == (2, 0)

    source = examples / "softsign_cuda/softsign.cu"
    misaligned = "y[i] = reinterpret_cast<const float4*>(x + 1)->x"
    source.write_text(source.read_text().replace("y[i] = x[i]", misaligned))
    succeed("cmake", "--build", "softsign_cuda", "--target", "softsign_emulated")
    message = opdock.refuses(*conform)
    assert "softsign.cu:" in message and "misaligned address" in message
