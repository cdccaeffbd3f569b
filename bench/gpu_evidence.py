"""gpu-check's commands, log and report. What is known is on the disk before the next step."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import IO, Any, Iterable, Mapping, NamedTuple

LOG_PART_BYTES = 15 << 20  # services that lend GPUs often hand back no larger file
NOT_STARTED, RUNNING = "NOT STARTED", "RUNNING"
ONE_RANK = "one rank"  # nothing has failed, but NCCL had nothing to exchange
GOOD_VERDICTS = ("passed", "not run", "not compared", ONE_RANK)


class Row(NamedTuple):
    verdict: str  # one of the above, "FAILED", "MISSED" or "OUT OF TIME"
    details: str = ""


class Failure(Exception):
    def __init__(self, details: str, verdict: str = "FAILED") -> None:
        super().__init__(details)
        self.row = Row(verdict, details)


def objects_in(output: str, key: str) -> list[dict[str, Any]]:
    """The JSON objects with this key, among whatever drivers and libraries have printed."""
    found, decoder, at = [], json.JSONDecoder(), output.find("{")
    while at >= 0:
        try:
            value, end = decoder.raw_decode(output, at)
            found += [value] if key in value else []
        except json.JSONDecodeError:
            end = at + 1
        at = output.find("{", end)
    if not found:
        raise Failure(f"the output has no '{key}'\n{output}")
    return found


class Log:
    """Each line that a command prints, after the name of its row. Later runs add to it."""

    def __init__(self, report: Path) -> None:
        self.report, self.part, self.lock = report, 1, threading.Lock()

    def path(self) -> Path:
        return self.report.with_suffix(".log" if self.part == 1 else f".{self.part}.log")

    def write(self, row: str, line: str) -> None:
        with self.lock:
            while self.path().exists() and self.path().stat().st_size >= LOG_PART_BYTES:
                self.part += 1
            with self.path().open("a", encoding="utf-8") as file:
                print(f"[{row}] {line.rstrip()}", file=file)


class Commands:
    """Runs commands until it is stopped, each in a process group that ends with it."""

    def __init__(self, log: Log) -> None:
        self.log, self.is_stopped = log, False

    def run(self, row: str, words: list[str], env: Mapping[str, str], deadline: float) -> str:
        """Its standard output. It raises Failure unless the command succeeds in time."""
        output: list[str] = []
        errors: list[str] = []

        def read(stream: IO[str], lines: list[str]) -> None:
            for line in stream:
                self.log.write(row, line)
                lines.append(line)

        self.log.write(row, f"$ {shlex.join(words)}")
        with subprocess.Popen(
            words,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            pipes = ((process.stdout, output), (process.stderr, errors))
            readers = [threading.Thread(target=read, args=pipe) for pipe in pipes]
            for reader in readers:
                reader.start()
            status = None
            while status is None and not self.is_stopped and time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(0.1)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            for reader in readers:
                reader.join()
        if status == 0:
            return "".join(output)
        ending = "stopped before its end" if status is None else f"exit status {status}"
        self.log.write(row, ending)
        # The suite's passes are in the log. Of those, only the last tells anything here.
        telling = [line for line in output[:-1] if not line.startswith(("passed ", "skipped "))]
        has_failed = status is not None or any(line.startswith("FAILED") for line in output)
        details = "".join([ending, "\n", *telling, *output[-1:], *errors])
        raise Failure(details, "FAILED" if has_failed else "OUT OF TIME")


class Report:
    """It is written anew at each change, after the reports of earlier runs in the same file."""

    def __init__(self, path: Path, heading: str, names: Iterable[str]) -> None:
        self.path, self.heading, self.lock = path, heading, threading.Lock()
        self.earlier = path.read_text(encoding="utf-8") + "\n" if path.exists() else ""
        self.rows = dict.fromkeys(names, Row(NOT_STARTED))
        self.seconds: dict[str, float] = {}

    def set(self, name: str, row: Row, seconds: float = 0) -> None:
        with self.lock:
            self.rows[name], self.seconds[name] = row, seconds
            draft = self.path.with_name(f".{self.path.name}.new")
            draft.write_text(self.earlier + self.summary() + self.excerpts(), encoding="utf-8")
            draft.replace(self.path)

    def bad_rows(self) -> list[str]:
        return [name for name, row in self.rows.items() if row.verdict not in GOOD_VERDICTS]

    def summary(self) -> str:
        lines = [self.heading, "", "| Row | Result | Seconds | Details |", "|---|---|---|---|"]
        for name, row in self.rows.items():
            first = row.details.partition("\n")[0].replace("|", ",")
            lines.append(f"| {name} | {row.verdict} | {self.seconds.get(name, 0):.0f} | {first} |")
        if self.bad_rows():
            lines += ["", f"To run what has not passed: `--only {' '.join(self.bad_rows())}`"]
        return "\n".join(lines) + "\n"

    def excerpts(self) -> str:
        sections = []
        for name, row in self.rows.items():
            text = row.details.strip()
            if len(text) > 8000:
                text = f"{text[:6000]}\n... (the log has it all)\n{text[-2000:]}"
            sections += [f"\n## {name}\n\n```\n{text}\n```\n"] if "\n" in text else []
        return "".join(sections)
