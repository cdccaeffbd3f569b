"""Time a peer on a case of the zoo, as a line of JSON. Usage: onnx_peer.py PEER CASE THREADS"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import numpy as np  # noqa: E402

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], Arrays]


def load(folder: Path) -> Arrays:
    return {file.stem.replace("%2F", "/"): np.load(file) for file in folder.glob("*.npy")}


def errors(got: Arrays, case: Path) -> dict[str, float]:
    """For each output, the norm of its error over its expected norm."""

    def error(have: np.ndarray, want: np.ndarray) -> float:
        if have.shape != want.shape:
            return float("inf")
        distance = np.linalg.norm(have.astype(float) - want) / max(
            float(np.linalg.norm(want.astype(float))), 1e-30
        )
        return float(np.nan_to_num(distance, nan=np.inf))

    return {name: error(got[name], want) for name, want in load(case / "expected").items()}


def onnxruntime(model: Path, threads: int) -> Run:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(model, options)
    names = [port.name for port in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds)))


def openvino(model: Path, threads: int, precision: str = "f32") -> Run:
    import openvino as ov

    settings: dict[str, Any] = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()

    def run(feeds: Arrays) -> Arrays:
        results = request.infer(feeds, share_inputs=True, share_outputs=True)
        return {name: value for port, value in results.items() for name in port.names}

    return run


PEERS: dict[str, Callable[[Path, int], Run]] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "openvino_bf16": lambda model, threads: openvino(model, threads, "bf16"),
}


def main(peer: str, case: Path, threads: int) -> None:
    feeds = load(case / "inputs")
    start = time.perf_counter()
    run = PEERS[peer](case.parent / "model.onnx", threads)
    results = run(feeds)
    first_ms = 1e3 * (time.perf_counter() - start)
    worst = max(errors(results, case).values())
    run(feeds)
    samples: list[float] = []
    while len(samples) < 5 or sum(samples) < 1:
        start = time.perf_counter()
        run(feeds)
        samples.append(time.perf_counter() - start)
    print(
        json.dumps(
            {"median_ms": 1e3 * statistics.median(samples), "first_ms": first_ms, "error": worst}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
