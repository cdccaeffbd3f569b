"""Times what a Python program does with a model, beside ONNX Runtime, each in a process of its own.

    python onnx_serving.py ZOO [--threads N] [JOB...]

`smollm2` and `smollm2_int4` generate 256 tokens after a prompt of 512. `minilm` opens its file and
answers 200 requests of ever new shapes. It needs PYTHONPATH=build/release/python, and exits with 1
on a missed target.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], np.ndarray]
SIDES = ("opdock", "onnxruntime")
PROMPT, TOKENS, REQUESTS = 512, 256, 200
# ONNX Runtime's figure over opdock's.
TARGETS = {
    "smollm2": {"seconds": 2.0},
    "smollm2_int4": {"seconds": 2.0},
    "minilm": {"seconds": 1.15, "first_seconds": 2.0, "peak_mb": 1.25},
}


def opdock_opener(threads: int) -> Callable[[Path], Run]:
    import opdock

    def open_model(file: Path) -> Run:
        opdock.configure(threads=threads)
        model = opdock.Model(file)
        has_cache = any(port.name.startswith("past_") for port in model.inputs)
        session = model.session({"present.*": "past_key_values.*"}) if has_cache else model
        name = model.outputs[0].name
        return lambda feeds: session.predict(feeds)[name]

    return open_model


def runtime_opener(threads: int) -> Callable[[Path], Run]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    def open_model(file: Path) -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = ort.InferenceSession(file, options)
        ports = [port for port in session.get_inputs() if port.name.startswith("past_")]
        cache = {p.name: np.zeros((1, p.shape[1], 0, p.shape[3]), np.float32) for p in ports}
        kept = [name.replace("past_key_values", "present") for name in cache]

        def run(feeds: Arrays) -> np.ndarray:
            result, *present = session.run([session.get_outputs()[0].name, *kept], feeds | cache)
            cache.update(zip(list(cache), present, strict=True))
            return result

        return run

    return open_model


def generate(run: Run) -> dict[str, Any]:
    new = np.random.default_rng(1).integers(1000, 20000, PROMPT).tolist()
    tokens: list[int] = []
    ends = [time.perf_counter()]
    for seen in (0, *range(PROMPT, PROMPT + TOKENS - 1)):
        logits = run(
            {
                "input_ids": np.array([new], np.int64),
                "position_ids": np.arange(seen, seen + len(new))[None],
                "attention_mask": np.ones((1, seen + len(new)), np.int64),
            }
        )
        new = [int(logits[0, -1].argmax())]
        tokens += new
        ends.append(time.perf_counter())
    return {"seconds": ends[-1] - ends[0], "prompt_seconds": ends[1] - ends[0], "tokens": tokens}


def serve(open_model: Callable[[], Run]) -> dict[str, Any]:
    random = np.random.default_rng(1)
    shapes = [(batch, length) for batch in range(1, 5) for length in range(4, 129)]
    requests = []
    for index in [shapes.index((1, 16)), *random.permutation(len(shapes))[:REQUESTS]]:
        ids = random.integers(1000, 20000, shapes[index])
        requests.append(
            {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
        )
    start = time.perf_counter()
    run = open_model()
    run(requests[0])
    first = time.perf_counter()
    for feeds in requests[1:]:
        run(feeds)
    return {"seconds": time.perf_counter() - first, "first_seconds": first - start}


def work(side: str, file: Path, threads: int) -> None:
    opener = (opdock_opener if side == "opdock" else runtime_opener)(threads)
    is_encoder = file.parent.name == "minilm"
    figures = serve(lambda: opener(file)) if is_encoder else generate(opener(file))
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(json.dumps(figures))


def compare(job: str, options: argparse.Namespace) -> bool:
    runs: dict[str, list[dict[str, Any]]] = {side: [] for side in SIDES}
    for side in SIDES * options.rounds:
        command = [__file__, options.zoo, job, f"--side={side}", f"--threads={options.threads}"]
        runs[side].append(json.loads(subprocess.check_output([sys.executable, *command])))
    holds = True
    for name, first in runs["opdock"][0].items():
        if name == "tokens":
            are_same = first == runs["onnxruntime"][0][name]
            print(f"{job:13} the tokens are {'the same' if are_same else 'different'}")
            holds &= are_same or job.endswith("int4")  # rounded activations are chaotic
            continue
        own, peer = (min(run[name] for run in runs[side]) for side in SIDES)
        target = TARGETS[job].get(name, 0)
        print(
            f"{job:13} {name:15} opdock {own:8.3f}  onnxruntime {peer:8.3f}  {peer / own:.2f}x"
            + (f" ({target})" if target else "")
        )
        holds &= peer / own >= target
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", choices=SIDES, help="run the first job on this side alone")
    options = parser.parse_intermixed_args()
    jobs = options.jobs or list(TARGETS)
    if unknown := set(jobs) - set(TARGETS):
        parser.error(f"there is no job {min(unknown)}")
    if options.side:
        work(options.side, options.zoo / jobs[0] / "model.onnx", options.threads)
        return 0
    verdicts = [compare(job, options) for job in jobs]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
