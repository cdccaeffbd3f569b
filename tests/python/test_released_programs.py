"""A program that was written against a release goes on working."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_the_program_runs_to_its_end(release):
    program = Path(__file__).parents[1] / "compat" / release / "python_program.py"
    line = [sys.executable, "-B", program, os.environ["OPDOCK_TEST_PLUGIN"]]
    assert subprocess.check_output(line, text=True) == "done\n"
