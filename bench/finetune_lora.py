"""Trains LoRA adapters on SmolLM2 in opdock and in PyTorch, each in a process of its own.

Usage: finetune_lora.py ZOO WORDNET_DATA THREADS [MODEL...]. ZOO is the folder that onnx_zoo.py
writes, and a MODEL is smollm2, smollm2_int4 or pytorch. Both learn WordNet's glosses, with adapters
of rank 8 on the queries and the values. The loss is that of glosses which they have not seen.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, TEST_BATCHES, BATCH, LENGTH = 30, 4, 4, 128
RANK, ALPHA, RATE = 8, 16, 1e-3
ADAPTED = ("q_proj", "v_proj")

Pass = Callable[[Any], float]


def batches(file: Path, count: int) -> Any:
    """Glosses, one after the other. A row has one more token than is fed, as the last label."""
    lines = file.read_text().splitlines()[: 80 * count]
    text = "\n".join(" ".join(line.split()[1:]) for line in lines)
    ids = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).encode(text).ids
    return np.array(ids[: count * BATCH * (LENGTH + 1)]).reshape(count, BATCH, LENGTH + 1)


def in_opdock(file: Path, threads: int) -> tuple[Pass, Pass]:
    import opdock

    opdock.configure(threads=threads)
    lora = {"on": [f"*.{name}.*" for name in ADAPTED], "rank": RANK, "alpha": ALPHA}
    tuner = opdock.Tuner(file, lora=lora, schedule={"rate": RATE})
    return (
        lambda rows: tuner.step({"input_ids": rows[:, :-1]}, rows[:, 1:]),
        lambda rows: tuner.evaluate({"input_ids": rows[:, :-1]}, rows[:, 1:]),
    )


def in_pytorch(threads: int) -> tuple[Pass, Pass]:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    model.eval().requires_grad_(False)
    adapters = torch.nn.ModuleList()
    for name, module in model.named_modules():
        if not name.endswith(ADAPTED):
            continue
        down = torch.nn.Linear(module.in_features, RANK, bias=False)
        up = torch.nn.Linear(RANK, module.out_features, bias=False)
        torch.nn.init.zeros_(up.weight)
        adapters.extend([down, up])
        module.register_forward_hook(
            lambda _, x, y, down=down, up=up: y + up(down(x[0]) * (ALPHA / RANK))
        )
    optimizer = torch.optim.AdamW(adapters.parameters(), RATE, fused=True)

    def loss(rows: Any) -> Any:
        ids = torch.from_numpy(rows)
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())

    def step(rows: Any) -> float:
        value = loss(rows)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(value.detach())

    return step, torch.no_grad()(lambda rows: float(loss(rows)))


def measure(zoo: Path, data: Path, threads: int, model: str) -> None:
    train, test = batches(data / "train.txt", STEPS), batches(data / "test.txt", TEST_BATCHES)
    file = zoo / model / "model.onnx"
    step, evaluate = in_pytorch(threads) if model == "pytorch" else in_opdock(file, threads)
    before = float(np.mean([evaluate(rows) for rows in test]))
    start = time.perf_counter()
    for rows in train:
        step(rows)
    seconds = time.perf_counter() - start
    after = float(np.mean([evaluate(rows) for rows in test]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    figures = {"loss_before": before, "loss_after": after, "seconds": seconds, "peak_mb": peak}
    print(json.dumps({"model": model} | {k: round(v, 3) for k, v in figures.items()}))


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    models = sys.argv[4:] or ["smollm2", "smollm2_int4", "pytorch"]
    if len(models) == 1:
        return measure(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), models[0])
    for model in models:
        subprocess.run([sys.executable, *sys.argv[:4], model], check=True)


if __name__ == "__main__":
    main()
