"""Follows a page from top to bottom, as somebody with a checkout and an installed opdock would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import mistakes_in
from interpreters import Interpreter, expecting_failure
from pages import MARKERS, ROOT, read_page

BUILD = Path(os.environ["OPDOCK"]).parents[1]
# Ranks on this machine alone, whoever the user is and however few the cores.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def environment_with(tree):
    """The tree is found as if it were installed in /usr/local."""
    python = Path(os.environ.get("OPDOCK_PYTHON") or sys.executable)
    return {
        **os.environ,
        **MPI_SETTINGS,
        "PATH": f"{tree}/bin:{python.parent}:{os.environ['PATH']}",
        "OPDOCK_PYTHON": str(python),
        "PKG_CONFIG_PATH": f"{tree}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{tree}/lib",
        "PYTHONPATH": str(BUILD / "python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(tree.parent / "cache"),
        "POCL_WORK_GROUP_SPECIALIZATION": "0",
    }


def is_met(need, environment):
    def succeeds(*command):
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0

    kind, _, name = need.partition(":")
    return {
        "opencl": lambda: succeeds("sh", "-c", "opdock devices | grep -q '^opencl:0 *yes'"),
        "mpi": lambda: (BUILD / "lib/opdock/engines/mpi.so").exists() and shutil.which("mpirun"),
        "pserver": lambda: any(BUILD.glob("lib/libopdock_pserver.so*")),
        "fashion-mnist": Path("/usr/share/datasets/fashion-mnist").exists,
        "downloads": lambda: environment.get("OPDOCK_DOWNLOADS"),
        "python": lambda: succeeds(environment["OPDOCK_PYTHON"], "-c", f"import {name}"),
        "program": lambda: shutil.which(name),
    }[kind]()


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def is_excerpt(text, source):
    """Whole lines in a row, but where a line of dots leaves some out."""
    dots = ("...", "// ...", "# ...", "/* ... */")
    lines = [r"(?:.*\n)*?" if line in dots else re.escape(line) + r"\n" for line in squeezed(text)]
    return re.search("^" + "".join(lines), "\n".join(squeezed(source)) + "\n", re.MULTILINE)


def shows(printed, expected):
    """Whole lines in order, with any others between them."""
    rest = iter(squeezed(printed))
    patterns = [".*".join(map(re.escape, line.split("..."))) for line in squeezed(expected)]
    return all(any(re.fullmatch(p, line) for line in rest) for p in patterns if p != ".*")


class Reader:
    def __init__(self, page, environment, scratch):
        self.blocks = read_page(page).blocks
        self.environment = environment
        self.scratch = scratch
        self.folder = scratch / "checkout"
        self.interpreters = {}
        self.outcomes = []  # for each block so far: None, or what it raised
        self.printed = None  # by the last block that ran, unless one was skipped since
        for name in ("examples", "scripts"):
            shutil.copytree(ROOT / name, self.folder / name)
        (self.folder / "scripts/setup").write_text("#!/bin/sh\n# A test installs no packages.\n")
        (self.folder / "build").mkdir()
        (self.folder / "build/release").symlink_to(BUILD)

    def check(self, block):
        """Raises what is wrong with the block, after going through those before it."""
        position = self.blocks.index(block)
        for earlier in self.blocks[len(self.outcomes) : position + 1]:
            try:
                self._follow(earlier)
                self.outcomes.append(None)
            except (AssertionError, pytest.skip.Exception) as outcome:
                self.outcomes.append(outcome)
        if self.outcomes[position]:
            raise self.outcomes[position]

    def close(self):
        for interpreter in self.interpreters.values():
            interpreter.close()

    def _follow(self, block):
        markers = block.markers
        for name, value in markers.items():
            assert MARKERS.get(name) == bool(value), f"the marker '{name}' is wrong"
        is_checked = block.runs or {"file", "from", "output", "skip"} & set(markers)
        assert is_checked, "nothing checks this block; docs/testing.md lists the markers"
        if block.language == "sh":
            assert not (mistakes := mistakes_in(block.text)), mistakes
        if "from" in markers:
            source = ROOT / markers["from"]
            assert source.is_file(), f"there is no {source}"
            assert is_excerpt(block.text, source.read_text()), f"{source} has no such lines"
        if reason := markers.get("skip") or self._lack_of(block):
            self.printed = None
            pytest.skip(f"{block}: {reason}")
        if "file" in markers:
            self._save(block)
        elif "output" in markers:
            assert shows(self.printed, block.text), f"the block before printed:\n{self.printed}"
        elif block.runs:
            self._run(block)

    def _lack_of(self, block):
        if "output" in block.markers and self.printed is None:
            return "the block before did not run"
        needs = re.findall(r"[^,\s]+", block.markers.get("needs", ""))
        lacking = [need for need in needs if not is_met(need, self.environment)]
        so_far = self.blocks[: self.blocks.index(block) + 1]
        imports = any(re.search(r"^(import|from) opdock\b", b.text, re.MULTILINE) for b in so_far)
        if block.language == "python" and imports and not (BUILD / "python/opdock").exists():
            lacking.append("the Python package")
        return f"it needs {', '.join(lacking)}" if lacking else None

    def _save(self, block):
        path = self.folder / block.markers["file"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)
        later = self.blocks[self.blocks.index(block) + 1 :]
        name = path.stem if path.suffix == ".py" else path.name
        is_used = any(name in b.text and (b.runs or "file" in b.markers) for b in later)
        assert is_used or "from" in block.markers, f"no later block uses {path.name}"

    def _run(self, block):
        if block.language not in self.interpreters:
            started = Interpreter(block.language, self.environment, self.scratch)
            self.interpreters[block.language] = started
        code = block.text
        if "fails" in block.markers:
            code = expecting_failure(block.language, code)
        self.printed = None
        try:
            self.printed, self.folder = self.interpreters[block.language].run(code, self.folder)
        except AssertionError:
            self.interpreters.pop(block.language).close()
            raise
