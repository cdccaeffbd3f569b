"""Compares every weight's gradient from an ONNX file with PyTorch's, and checks the exports.

Usage: finetune_gradients.py ZOO [MODEL...]. ZOO is the folder that onnx_zoo.py writes. After one
step, each model is written as ONNX, checked in full, and run in ONNX Runtime.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers

import opdock

LIMIT = 1e-3
random = np.random.default_rng(0)


def tokens(count: int, length: int) -> dict[str, Any]:
    mask = np.int64(np.arange(length) < random.integers(length // 2, length + 1, (count, 1)))
    return {"input_ids": random.integers(1000, 20000, mask.shape) * mask, "attention_mask": mask}


def pictures(count: int) -> dict[str, Any]:
    blocks = random.standard_normal((count, 3, 14, 14), np.float32).repeat(16, 2).repeat(16, 3)
    return {"pixel_values": 0.5 * blocks + 0.05 * random.standard_normal(blocks.shape, np.float32)}


def with_folded_norms(model: Any) -> Any:
    """The exporter has folded each batch normalization into its convolution."""
    for module in model.modules():
        if isinstance(getattr(module, "normalization", None), torch.nn.BatchNorm2d):
            fuse = torch.nn.utils.fusion.fuse_conv_bn_eval
            module.convolution = fuse(module.convolution, module.normalization)
            module.normalization = torch.nn.Identity()
    return model.requires_grad_()


def peer(kind: str, repository: str, **options: Any) -> Any:
    return getattr(transformers, kind).from_pretrained(repository, **options).eval()


IMAGES = "AutoModelForImageClassification"
# The peer, a batch, and its labels.
MODELS: dict[str, Callable[[], tuple[Any, dict[str, Any], Any]]] = {
    "minilm": lambda: (
        peer("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False),
        tokens(4, 23),
        random.integers(0, 384, (4, 23)),
    ),
    "gpt2": lambda: (
        peer("AutoModelForCausalLM", "openai-community/gpt2"),
        tokens(3, 70),
        random.integers(1000, 20000, (3, 70)),
    ),
    "vit": lambda: (peer(IMAGES, "google/vit-base-patch16-224"), pictures(2), np.array([3, 700])),
    "resnet50": lambda: (
        with_folded_norms(peer(IMAGES, "microsoft/resnet-50")),
        pictures(2),
        np.array([3, 700]),
    ),
}


def peer_gradients(model: Any, inputs: dict[str, Any], labels: Any, dtype: Any) -> list[Any]:
    feeds = {name: torch.from_numpy(x) for name, x in inputs.items()}
    feeds = {name: x.to(dtype) if x.is_floating_point() else x for name, x in feeds.items()}
    model.to(dtype).zero_grad()
    logits = model(**feeds)[0].flatten(0, -2)
    torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels).flatten()).backward()
    return [parameter.grad.numpy().copy() for parameter in model.parameters()]


def matched(found: dict[str, Any], expected: list[Any]) -> list[Any]:
    """The names differ, so each of the peer's gradients gets the nearest one of its shape."""
    assert len(found) == len(expected), f"it trains {len(found)} weights, not {len(expected)}"
    pairs = []
    for gradient in expected:
        places = np.argpartition(-abs(gradient).ravel(), min(gradient.size - 1, 999))[:1000]
        index = np.unravel_index(places, gradient.shape)
        _, name, is_turned = min(
            (
                np.linalg.norm((own.T if is_turned else own)[index] - gradient[index]),
                name,
                is_turned,
            )
            for name, own in found.items()
            for is_turned in (False, True)
            if (own.T if is_turned else own).shape == gradient.shape
        )
        pairs.append(found.pop(name).T if is_turned else found.pop(name))
    return pairs


def worst_error(got: list[Any], expected: list[Any], exact: list[Any]) -> float:
    """A key's bias changes no softmax, so its rounding errors are held to the largest norm."""
    norms = [np.linalg.norm(gradient) for gradient in exact]
    return max(
        float(np.linalg.norm(a - b) / (norm if norm > 1e-10 * max(norms) else max(norms)))
        for a, b, norm in zip(got, expected, norms, strict=True)
    )


def export_error(tuner: opdock.Tuner, inputs: dict[str, Any]) -> float:
    """Of ONNX Runtime's result from the export, relative to the tuner's own."""
    ((output, own),) = tuner.predict(inputs).items()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tuned.onnx")
        tuner.save(file)
        onnx.checker.check_model(file, full_check=True)
        session = onnxruntime.InferenceSession(file)
    feeds = dict(inputs)
    for port in session.get_inputs():
        if port.name.startswith("past"):
            feeds[port.name] = np.zeros((len(own), port.shape[1], 0, port.shape[3]), np.float32)
        elif port.name == "position_ids":
            feeds[port.name] = np.tile(np.arange(own.shape[1]), (len(own), 1))
        elif port.name == "token_type_ids":
            feeds[port.name] = np.zeros_like(inputs["input_ids"])
    return float(np.linalg.norm(session.run([output], feeds)[0] - own) / np.linalg.norm(own))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    is_right = True
    for name in sys.argv[2:] or MODELS:
        file = Path(sys.argv[1], name, "model.onnx")
        model, inputs, labels = MODELS[name]()
        if "attention_mask" in inputs:
            labels = np.where(inputs["attention_mask"], labels, -100)
        tuner = opdock.Tuner(file, schedule={"rate": 1e-4})
        usual = peer_gradients(model, inputs, labels, torch.float32)
        exact = peer_gradients(model, inputs, labels, torch.float64)
        own = matched(tuner.gradients(inputs, labels), exact)
        worst = worst_error(own, usual, exact)
        tuner.step(inputs, labels)
        error = export_error(tuner, inputs)
        print(
            f"{name}, {len(own)} weights: {worst:.1e} from PyTorch's, and"
            f" {worst_error(own, exact, exact):.1e} from those in float64, where PyTorch's are"
            f" {worst_error(usual, exact, exact):.1e}; the export is off by {error:.1e}",
            flush=True,
        )
        is_right = is_right and worst < LIMIT and error < 1e-4
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
