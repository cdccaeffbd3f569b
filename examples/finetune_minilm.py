"""Fine-tunes MiniLM's ONNX file to tell a WordNet gloss's category.

python finetune_minilm.py WORDNET_DATA THREADS [--save tuned.onnx] [--precision bfloat16]

WORDNET_DATA is the folder that scripts/prepare-wordnet writes. The packages that it needs are in
minilm/requirements.txt.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import opdock

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
EXAMPLES, TEST_EXAMPLES, BATCH, MOST_TOKENS, CLASSES = 16_000, 11_765, 32, 48, 45

Batch = tuple[dict[str, Any], Any]


def fetch(name: str) -> str:
    return str(hf_hub_download(REPOSITORY, name, revision=REVISION))


def batches(file: Path, count: int) -> list[Batch]:
    """Each is padded to its own longest gloss."""
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    lines = file.read_text().splitlines()
    random.Random(0).shuffle(lines)
    rows = [line.removeprefix("__label__").split(" ", 1) for line in lines[:count]]
    made = []
    for first in range(0, len(rows), BATCH):
        labels, texts = zip(*rows[first : first + BATCH], strict=True)
        encoded = tokenizer.encode_batch(list(texts))
        inputs = {
            "input_ids": np.array([row.ids for row in encoded]),
            "attention_mask": np.array([row.attention_mask for row in encoded]),
        }
        made.append((inputs, np.array([int(label) for label in labels])))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--save", type=Path, help="an ONNX file or a bundle to write")
    parser.add_argument("--precision", choices=["bfloat16"])
    arguments = parser.parse_args()
    opdock.configure(threads=arguments.threads)
    train = batches(arguments.data / "train.txt", EXAMPLES)
    test = batches(arguments.data / "test.txt", TEST_EXAMPLES)

    tuner = opdock.Tuner(
        fetch("onnx/model.onnx"),
        pool="mean",
        layers=[{"type": "FC", "size": CLASSES}],
        # As in PyTorch, the rows of the table that a batch lacks decay too.
        optimizer={"type": "adamw", "weight_decay": 0.01, "lazy_update": False},
        schedule={"rate": 2e-4, "steps": len(train), "warmup": 0.1, "policy": "linear"},
        precision=arguments.precision,
    )
    start = time.perf_counter()
    for inputs, labels in train:
        tuner.step(inputs, labels)
    seconds = time.perf_counter() - start
    if arguments.save:
        tuner.save(arguments.save)

    right = sum(int((tuner.predict(inputs)["class"] == labels).sum()) for inputs, labels in test)
    accuracy = right / sum(len(labels) for _, labels in test)
    print(json.dumps({"train_seconds": seconds, "test_accuracy": accuracy}))


if __name__ == "__main__":
    main()
