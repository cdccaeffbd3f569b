"""Fine-tuning a model file on the caller's batches."""

from collections.abc import Mapping
from typing import Any, Literal

from opdock import _native
from opdock._jobs import PathLike, job_text
from opdock._values import Array

Batch = Mapping[str, Any]


class Tuner:
    """Trains an ONNX file or a bundle, one batch at a time.

    The keywords besides `device`, `precision` and `fallback` are its settings: `schedule`, and as
    needed `output`, `pool`, `layers`, `train`, `freeze`, `lora`, `parameters`, `loss`, `optimizer`
    and `seed`. A batch maps the names of the model's inputs to arrays, whose sizes may change from
    one to the next. Its labels are a class for each example, a class for each token, where a
    negative one does not count, or floats to be predicted.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        device: str | None = None,
        precision: Literal["tf32", "bfloat16"] | None = None,
        fallback: Literal["allow", "warn", "fail"] = "warn",
        **settings: Any,
    ) -> None:
        self._tuner = _native.Tuner(path, job_text(settings), device, fallback, precision)

    @property
    def weights(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the file's weights that train, and of their adapters."""
        return self._tuner.weights

    @property
    def steps(self) -> int:
        """How many it has taken, with those of a checkpoint that it has loaded."""
        return self._tuner.steps

    def step(self, inputs: Batch, labels: Any) -> float:
        """Learns from a batch, and returns its mean loss."""
        return self._tuner.step({**inputs, "label": labels})

    def evaluate(self, inputs: Batch, labels: Any) -> float:
        """The mean loss, without learning."""
        return self._tuner.evaluate({**inputs, "label": labels})

    def gradients(self, inputs: Batch, labels: Any) -> dict[str, Array]:
        """Those of the mean loss, by the weights' names, without learning."""
        return self._tuner.gradients({**inputs, "label": labels})

    def predict(self, inputs: Batch) -> dict[str, Array]:
        """With `layers` or `pool`, "scores" and "class". Otherwise the model's output."""
        return self._tuner.predict(dict(inputs))

    def save(self, path: PathLike) -> None:
        """Writes the model, as ONNX if the name ends with .onnx, and otherwise as a bundle."""
        self._tuner.save(path)

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes the trained weights, the optimizer's state and the number of steps."""
        self._tuner.save_checkpoint(path)

    def load_checkpoint(self, path: PathLike) -> None:
        """Goes on from there bit for bit. The file and the settings must be the same."""
        self._tuner.load_checkpoint(path)
