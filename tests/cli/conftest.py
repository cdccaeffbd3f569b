"""Runs the command named by OPDOCK in a fresh folder."""

import json
import os
import subprocess

import numpy as np
import pytest


class Command:
    def __init__(self, program):
        self.program = program

    def __call__(self, *arguments, status=0):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def refuses(self, *arguments):
        """The message of a failure."""
        return self(*arguments, status=1).stderr


@pytest.fixture
def opdock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(os.environ["OPDOCK"])


@pytest.fixture
def write_net():
    """Each operator is (type, inputs, outputs) or (type, inputs, outputs, attributes)."""

    def write(*operators, path="net.json"):
        keys = ("type", "inputs", "outputs", "args")
        with open(path, "w") as file:
            json.dump({"ops": [dict(zip(keys, op, strict=False)) for op in operators]}, file)
        return path

    return write


@pytest.fixture
def x(opdock):
    """The arguments that feed a small matrix as x."""
    np.save("x.npy", np.array([[1, -2, 3], [-4, 5, -6]], np.float32))
    return "--input", "x=x.npy"
