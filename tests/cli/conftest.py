"""Runs the command named by OPDOCK in a fresh folder."""

import json
import os
import resource
import subprocess
from pathlib import Path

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

    def with_file_limit(self, size, *arguments):
        """As under ulimit -f."""
        return subprocess.run(
            [self.program, *map(str, arguments)],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
            capture_output=True,
            text=True,
        )


@pytest.fixture
def opdock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(os.environ["OPDOCK"])


@pytest.fixture
def watched(opdock, tmp_path_factory):
    """Runs the command with support/watch_files.c and its settings, and returns the status."""
    library = tmp_path_factory.mktemp("watch") / "watch_files.so"
    source = Path(__file__).parents[1] / "support/watch_files.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)

    def run(*arguments, **settings):
        added = {name: str(value) for name, value in {**settings, "LD_PRELOAD": library}.items()}
        command = [opdock.program, *arguments]
        return subprocess.run(command, env=os.environ | added, capture_output=True).returncode

    return run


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
