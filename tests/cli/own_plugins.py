"""The arguments that load the plugins which the build makes for these tests."""

import os
from pathlib import Path

TESTS = Path(os.environ["OPDOCK"]).parents[1] / "tests"
RIVAL = "--plugin", TESTS / "rival.so"
LION = "--plugin", TESTS / "lion.so"
