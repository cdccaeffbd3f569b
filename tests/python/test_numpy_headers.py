"""The module is compiled with the build's NumPy, whatever other headers the machine has."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np

import opdock

BUILD = Path(opdock.__file__).parents[2]
SOURCE = Path(__file__).parents[2] / "python/native/values.cpp"


def preprocess(*flags):
    """The source that includes NumPy's headers, with the flags that the module is built with."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entry = next(e for e in entries if re.search(r"python/.*(native|values)\.cpp$", e["file"]))
    words = shlex.split(entry["command"])
    command = [*words[: words.index("-o")], *flags, "-M", SOURCE]
    return subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)


def test_the_headers_are_those_of_the_builds_numpy():
    headers = [word for word in preprocess().stdout.split() if "/numpy/" in word]
    assert headers
    own = Path(np.get_include()).resolve()
    assert all(Path(header).resolve().is_relative_to(own) for header in headers)


def test_a_wheel_is_built_only_with_numpy_2():
    is_refused = "Build a wheel with NumPy 2" in preprocess("-DOPDOCK_FOR_WHEEL").stderr
    assert is_refused == np.__version__.startswith("1.")
