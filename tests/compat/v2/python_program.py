"""A program written against what version 2 of the Python package has gained.

It writes to the current folder.
"""

import pickle
from pathlib import Path

import numpy as np

import opdock

HERE = Path(__file__).parent
FILE = HERE / "tuner/model.onnx"
batch = {"v1": np.float32(np.arange(144) ** 2 % 13 / 6 - 1).reshape(2, 2, 6, 6)}
labels = np.int64([2, 0])

model = opdock.Model.from_bytes(FILE.read_bytes(), precision="tf32", disabled_rewrites=[])
assert model.inputs[0].dim_names[0] == "batch" and model.weights
(before,) = pickle.loads(pickle.dumps(model)).predict(batch).values()

tuner = opdock.Tuner(FILE, schedule={"rate": 0.02})
tuner.load_checkpoint(HERE / "tuner/step-3.checkpoint")
assert tuner.steps == 3 and abs(tuner.evaluate(batch, labels) - 1.037) < 1e-3
assert tuner.gradients(batch, labels).keys() == tuner.weights.keys()
tuner.step(batch, labels)
tuner.save("tuned.opdock")
opdock.Model("tuned.opdock").export("tuned.onnx")
(after,) = opdock.Model("tuned.onnx").predict(batch).values()
assert after[0, 2] > before[0, 2]

record = {"size": 0.64, "weight": -0.13, "colour": "r", "note": "quite very"}
for name in ("export/model.opdock", "int8.opdock"):
    served = opdock.Model(HERE / "job_2" / name)
    assert served.columns == list(record)
    assert abs(served.predict(record)["scores"][0, 1] - 0.5966) < 1e-3
print("done")
