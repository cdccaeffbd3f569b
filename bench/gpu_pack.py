"""The programs of a folder that scripts/gpu-check packed, as one row of the report runs them."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
from pathlib import Path
from typing import Any

from gpu_evidence import Commands, Failure, objects_in

PACK = Path(__file__).resolve().parents[1]
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def library_path() -> str:
    """The pack's libraries, then NVIDIA's from PyTorch's wheels or else from the toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    folders = [PACK / "lib"]
    for root in (wheels.submodule_search_locations or []) if wheels else []:
        folders += sorted(Path(root).glob("*/lib"))
    folders.append(TOOLKIT / "lib64")
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


def last_match(pattern: str, output: str) -> str:
    matches: list[str] = re.findall(pattern, output, re.MULTILINE)
    if not matches:
        raise Failure(f"the output has no summary\n{output}")
    return matches[-1]


class Pack:
    def __init__(
        self, args: argparse.Namespace, commands: Commands, row: str, deadline: float, scratch: Path
    ) -> None:
        self.args, self.commands, self.row = args, commands, row
        self.deadline, self.scratch = deadline, scratch
        plugin = "test-tools/cuda_emulated.so" if args.emulated else "devices/cuda.so"
        self.plugin = PACK / "lib/opdock" / plugin
        self.kind = "emulated_cuda" if args.emulated else "cuda"
        self.device = f"{self.kind}:{args.index}"
        self.on_device: list[object] = ["--device", self.device, "--fallback", "fail"]
        self.on_device += ["--plugin", self.plugin]
        self.has_pytorch = not args.emulated and importlib.util.find_spec("torch") is not None
        self.under: list[object] = []  # the words before each command
        self.last_output = ""
        self.environment = {
            **os.environ,
            "LD_LIBRARY_PATH": library_path(),
            "OPDOCK_TEST_PLUGIN": str(self.plugin),
            "OPDOCK_TEST_DEVICE": self.device,
        }

    def call(self, *command: object, is_packed: bool = True) -> str:
        words = [str(word) for word in (*self.under, *command)]
        environment = self.environment if is_packed else os.environ
        self.last_output = self.commands.run(self.row, words, environment, self.deadline)
        return self.last_output

    def opdock(self, *arguments: object) -> str:
        return self.call(PACK / "bin/opdock", *arguments)

    def opdock_json(self, key: str, *arguments: object) -> dict[str, Any]:
        return objects_in(self.opdock(*arguments, "--json"), key)[-1]

    def conform(self, *arguments: object) -> str:
        """The counts. The command itself fails if a case does, or if none has run."""
        output = self.opdock("conform", "--verbose", *arguments)
        return last_match(r"\d+ passed, \d+ failed, \d+ skipped", output)

    def doctest(self, program: str, *arguments: object) -> str:
        output = self.call(PACK / "bin" / program, "--duration", *arguments)
        passed = last_match(r"test cases:.*?(\d+) passed", output)
        if passed == "0":
            raise Failure("no test has run")
        return "; ".join([f"{passed} passed", *re.findall(r"MESSAGE: (.*)", output)])

    def bench(self, *model: object) -> dict[str, Any]:
        seconds = 0 if self.args.emulated else 0.5
        return self.opdock_json("median_ms", "bench", *model, *self.on_device, "--seconds", seconds)
