"""Rewrites that are turned off, and engines that do not run."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opdock


@pytest.fixture
def gate():
    net = opdock.Net("gate")
    net.add("Mul", ["x", net.add("Sigmoid", ["x"], "s")], "y")
    return net


def test_rewrites_are_listed_and_turned_off_by_name(gate, tmp_path):
    (cpu,) = (plugin for plugin in opdock.plugins() if plugin.name == "cpu")
    assert "cpu.fuse_elementwise" in cpu.rewrites
    path = tmp_path / "gate.opdock"
    opdock.Workspace().export(path, gate)
    x = {"x": np.linspace(-2, 2, 5, dtype=np.float32)}
    for run in [
        lambda names: opdock.Session(gate, disabled_rewrites=names).run(x),
        lambda names: opdock.Model(path, disabled_rewrites=names).predict(x),
        lambda names: opdock.Model.from_bytes(path.read_bytes(), disabled_rewrites=names).predict(
            x
        ),
    ]:
        np.testing.assert_allclose(run(cpu.rewrites)["y"], x["x"] / (1 + np.exp(-x["x"])), 1e-5)
        with pytest.raises(opdock.Error, match="no plugin has the rewrite 'cpu.fuse'"):
            run(["cpu.fuse"])


def test_an_engine_that_does_not_run_is_a_fallback():
    """In a process of its own, as the plugin outranks kernels that other tests rely on."""
    program = """if True:
        import sys, numpy, opdock
        opdock.load_plugin(sys.argv[1])
        for kind, dtype in [("Tanh", "float32"), ("Tanh", "float64"), ("Exp", "float32")]:
            net = opdock.Net()
            net.add(kind, ["x"], "y")
            session = opdock.Session(net, engine="RIVAL", fallback="fail")
            try:
                print(session.run({"x": numpy.zeros(1, dtype)})["y"])
            except opdock.Error as error:
                print(error)
    """
    plugin = Path(os.environ["OPDOCK_TEST_PLUGIN"]).with_name("rival.so")
    printed = subprocess.check_output([sys.executable, "-c", program, plugin], text=True)
    served, other_dtype, other_operator = printed.splitlines()
    assert served == "[0.]"
    assert "takes (float32), not (float64)" in other_dtype
    assert "no step runs on the engine 'RIVAL'" in other_operator
