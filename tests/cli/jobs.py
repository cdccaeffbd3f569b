"""Small jobs on CSV files, and what they leave."""

import json
from pathlib import Path

import numpy as np

FEATURES = {
    "x": {"type": "dense", "columns": ["size", "weight"], "standardize": True},
    "colour": {"type": "category"},
    "tags": {"type": "id_list"},
}
LAYERS = [
    {"type": "EmbeddingBag", "name": "colours", "inputs": ["colour"], "size": 3},
    {"type": "EmbeddingBag", "name": "bag", "inputs": ["tags"], "size": 3},
    {"type": "Concat", "inputs": ["x", "colours", "bag"]},
    {"type": "FC"},
]


def table(rows=60):
    """A header and rows whose label is told by the size."""
    draw = np.random.default_rng(0)
    lines = [["label", "size", "weight", "colour", "tags"]]
    for i in range(rows):
        tags = " ".join(map(str, draw.integers(0, 9, i % 3)))
        size = f"{i % 2 * 4 + draw.random():.2f}"
        lines.append([str(i % 2 * 2 - 1), size, f"{draw.normal():.2f}", "rgb"[i % 3], tags])
    return lines


def text_of(lines, delimiter=",", end="\n"):
    return "".join(delimiter.join(line) + end for line in lines)


def write_job(contents=None, data=(), schedule=(), **changes):
    """Keys of `data` that are None are left out."""
    contents = text_of(table()) if contents is None else contents
    Path("data.csv").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    files = {"format": "csv", "train": "data.csv", "test": "data.csv"}
    section = {**files, "label": "label", "features": FEATURES, **dict(data)}
    job = {
        "data": {key: value for key, value in section.items() if value is not None},
        "layers": LAYERS,
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "adagrad"},
        "schedule": {"epochs": 3, "batch_size": 8, "rate": 0.3, **dict(schedule)},
        **changes,
    }
    Path("job.json").write_text(json.dumps(job))
    return "job.json"


def weights(folder="out/job"):
    return Path(folder, "init_net.pb").read_bytes()


def contents_of(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def checkpoints(folder="out/job"):
    return sorted(Path(folder, "checkpoints").glob("*.checkpoint"))


def saved(opdock, *blobs):
    """Blobs of the newest checkpoint."""
    ops = [{"type": "Copy", "inputs": [b], "outputs": [f"b{i}"]} for i, b in enumerate(blobs)]
    Path("peek.json").write_text(json.dumps({"ops": ops}))
    opdock("run", "--net", "peek.json", "--init", checkpoints()[-1], "--output-dir", "peek")
    return [np.load(f"peek/b{i}.npy") for i in range(len(blobs))]
