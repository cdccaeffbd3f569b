"""An open model is independent of its files."""

import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_models import Graph

import opdock

# In a process of its own, as a mapped file that is cut short would end it.
PROGRAM = """
import os, shutil, sys, numpy, opdock
model = opdock.Model(*sys.argv[2:])
assert model.predict(numpy.float32(0))["y"].sum() == 1 << 16
shutil.copyfile("new", "served") if sys.argv[1] == "copy" else os.truncate("served", 0)
assert model.predict(numpy.float32(0))["y"].sum() == 1 << 16
"""


def export(name, value):
    init, net = opdock.Net(), opdock.Net()
    init.add("ConstantFill", [], "w", shape=[1 << 16], value=value)
    net.add("Add", ["w", "x"], "y")
    init.save("init.json")
    net.save("net.json")
    files = "--init", "init.json", "--net", "net.json", "--bundle", name
    subprocess.run([opdock.command(), "export", *files], check=True)


def forbid_large_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(
    ("change", "limit"), [("copy", None), ("truncate", None), ("truncate", forbid_large_files)]
)
def test_a_bundle_that_is_overwritten_in_place(change, limit):
    export("served", 1.0)
    export("new", 4.0)
    files = sorted(os.listdir())
    subprocess.run([sys.executable, "-c", PROGRAM, change, "served"], check=True, preexec_fn=limit)
    assert sorted(os.listdir()) == files


def test_a_checkpoint_that_is_overwritten_in_place():
    job = {
        "layers": [{"type": "FC"}],
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "sgd"},
        "schedule": {"epochs": 2, "batch_size": 4, "rate": 1},
    }
    x = np.eye(4, dtype=np.float32)
    opdock.train(job, (x, np.arange(4)))
    first, second = (f"out/job/checkpoints/step-{step:012}.checkpoint" for step in (1, 2))
    model = opdock.Model("out/job/predict_net.pb", first)
    before = model.predict(x)["scores"]
    shutil.copyfile(second, first)
    assert np.array_equal(model.predict(x)["scores"], before)


@pytest.mark.parametrize("shift", range(8))
def test_weights_at_any_offset_survive_being_aligned_and_packed(shift):
    random, g = np.random.default_rng(0), Graph()
    w, rows = random.normal(size=(300, 300)).astype(np.float32), np.arange(2000) % 300
    y = g.MatMul(g.input(np.float32, [300, 300], "x"), g.constant(w, "w" + "_" * shift))
    g.Gather(y, rows, outputs=["y"])
    onnx.save(g.model(), "model.onnx")
    model = opdock.Model("model.onnx")
    os.truncate("model.onnx", 0)
    unit = np.eye(300, dtype=np.float32)
    assert (model.predict(unit)["y"] == w[rows]).all()
    again = model.session({})  # a new plan, with the weights that are packed already
    assert (again.predict(2 * unit)["y"] == 2 * w[rows]).all()
