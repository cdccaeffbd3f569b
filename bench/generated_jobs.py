"""The example jobs on generated data, which is easy enough to learn in a moment."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[1] / "share/opdock/examples"
CLASSES = 10
SIDE = 28
TEST_EXAMPLES = 50
LEAST_STEPS = 32  # in an epoch


def write_idx(path: Path, array: np.ndarray) -> None:
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())


def write_images(folder: Path, part: str, labels: np.ndarray) -> dict[str, str]:
    """Noise over a texture for each class, which a net that pools the whole image can tell too."""
    tiles = np.random.default_rng(0).integers(0, 2, (CLASSES, 4, 4)) * 120
    images = np.random.default_rng(len(labels)).integers(0, 20, (len(labels), SIDE, SIDE))
    images += np.tile(tiles[labels], (1, SIDE // 4, SIDE // 4))
    write_idx(folder / f"{part}-images", images)
    write_idx(folder / f"{part}-labels", labels)
    return {"images": f"{part}-images", "labels": f"{part}-labels"}


def write_text(folder: Path, part: str, labels: np.ndarray) -> str:
    """Words that all classes use, among three of a class's own."""
    random = np.random.default_rng(len(labels))
    with open(folder / f"{part}.txt", "w") as file:
        for label in labels:
            words = [f"any{i}" for i in random.integers(0, 50, random.integers(1, 6))]
            words += [f"own{label}_{i}" for i in random.integers(0, 5, 3)]
            print(f"__label__{label}", *words, file=file)
    return f"{part}.txt"


def shrink(job: dict[str, Any]) -> None:
    """For the emulator, which is a thousand times slower than a GPU."""
    if "buckets" in job["data"]:
        job["data"]["buckets"] = 1000
    for layer in job["layers"]:
        if "size" in layer:
            layer["size"] = layer["size"] // 4


def write_job(example: str, folder: Path, examples: int, is_small: bool) -> Path:
    """The example's own layers, optimizer and rate, for two epochs."""
    job: dict[str, Any] = json.loads((EXAMPLES / f"{example}.json").read_text())
    write = write_images if job["data"]["format"] == "idx" else write_text
    folder.mkdir(parents=True)
    for part, count in (("train", examples), ("test", TEST_EXAMPLES)):
        job["data"][part] = write(folder, part, np.arange(count) % CLASSES)
    job["data"]["folder"] = str(folder)
    if is_small:
        shrink(job)
    # Learning takes steps, so fewer examples come in smaller batches.
    schedule = job["schedule"]
    schedule["epochs"] = 2
    schedule["batch_size"] = min(schedule["batch_size"], max(examples // LEAST_STEPS, 8))
    (folder / "job.json").write_text(json.dumps(job))
    return folder / "job.json"
