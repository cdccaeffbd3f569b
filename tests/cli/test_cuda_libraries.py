"""Products, convolutions and the choice of engine, on the CUDA emulator."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import Command
from test_train import EXAMPLES, idx, predictions

PLUGIN = Path(os.environ["OPDOCK"]).parents[1] / "lib/opdock/test-tools/cuda_emulated.so"
EMULATED = "--plugin", PLUGIN, "--device", "emulated_cuda:0", "--fallback", "fail"

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="this build has no CUDA emulator")


@pytest.mark.parametrize(
    ("name", "fan_ins"), [("fashion_mlp", [64, 512, 256]), ("fashion_convnet", [9, 288, 256])]
)
def test_an_example_trains_as_on_the_cpu(opdock: Command, name: str, fan_ins: list[int]) -> None:
    draw = np.random.default_rng(0)
    Path("images").write_bytes(idx(draw.integers(0, 256, (10, 8, 8)).astype(np.uint8)))
    Path("labels").write_bytes(idx(np.arange(10, dtype=np.uint8)))
    files = {"images": "images", "labels": "labels"}
    job = json.loads((EXAMPLES / f"{name}.json").read_text())
    job["data"] = {"format": "idx", "train": files, "test": files}
    job["schedule"] |= {"epochs": 1, "batch_size": 2}
    # A device draws other random weights than the CPU.
    weighted = [layer for layer in job["layers"] if layer["type"] in ("FC", "Conv")]
    for layer, fan_in in zip(weighted, fan_ins, strict=True):
        weights = draw.normal(0, fan_in**-0.5, layer.get("size", 10) * fan_in)
        layer["init"] = {"type": "GivenTensorFill", "values": weights.round(4).tolist()}
    Path("job.json").write_text(json.dumps(job))
    opdock("train", "job.json", "--output-dir", "cpu")
    opdock("train", "job.json", "--output-dir", "emulated", *EMULATED)
    expected = predictions(opdock, "cpu")[1]
    np.testing.assert_allclose(predictions(opdock, "emulated")[1], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("engine", ["", "CUDNN", "NATIVE"])
@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "args"),
    [
        ("Conv", "x w", "y", {"pad": 1}),
        ("ConvGradient", "x w x", "dw dx", {"pad": 1, "no_bias": 1}),
        ("MaxPool", "x", "y", {"kernel": 2}),
        ("AveragePoolGradient", "x x x", "dx", {"kernel": 3, "pad": 1}),
        ("SpatialBN", "x v v v v", "y", {"is_test": 1}),
        ("SpatialBNGradient", "x v x v v", "dx dscale dbias", {}),
    ],
)
def test_only_the_native_engine_launches_the_plugins_own_kernels(
    opdock: Command,
    monkeypatch: pytest.MonkeyPatch,
    engine: str,
    kind: str,
    inputs: str,
    outputs: str,
    args: dict[str, int],
) -> None:
    shapes = {"x": (2, 2, 4, 4), "w": (2, 2, 3, 3), "v": (2,)}
    feeds = []
    for name in sorted(set(inputs.split())):
        np.save(name, np.ones(shapes[name], np.float32))
        feeds += ["--input", f"{name}={name}.npy"]
    node = {"type": kind, "inputs": inputs.split(), "outputs": outputs.split(), "args": args}
    Path("net.json").write_text(json.dumps({"ops": [node | {"engine": engine}]}))
    monkeypatch.setenv("OPDOCK_EMULATOR_LOG", "kernels.log")
    opdock("run", "--net", "net.json", *feeds, "--output-dir", "out", *EMULATED)
    default = "CUDNN" if kind.startswith("Conv") else "NATIVE"
    assert Path("kernels.log").exists() == ((engine or default) == "NATIVE")
