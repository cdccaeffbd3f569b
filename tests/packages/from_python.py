"""The installed package trains, predicts and fine-tunes.

The argument is the folder of the example "rings".
"""

import csv
import sys
from pathlib import Path

import numpy as np

import opdock

rings = Path(sys.argv[1])
assert Path(opdock.__file__).resolve().is_relative_to(Path(sys.prefix).resolve())
assert opdock.train(rings / "job.json", output_dir="model")["test_accuracy"] == 1
with open(rings / "test.csv") as file:
    expected = [row["ring"] for row in csv.DictReader(file)]
assert list(opdock.predict("model", rings / "test.csv")["class_name"]) == expected

opdock.Model("model").export("rings.onnx")
batch = {"data": [[0.0, 2.0]]}
assert opdock.Model("rings.onnx").predict(batch)["class"] == [1]
tuner = opdock.Tuner("rings.onnx", output="scores", schedule={"rate": 0.01})
batch = {"data": np.float32(batch["data"])}
losses = [tuner.step(batch, np.int64([0])) for _ in range(5)]
assert losses[-1] < losses[0]
