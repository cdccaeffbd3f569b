"""Finds the sentence that best answers a question, with a published ONNX model.

python search.py prepare FOLDER    fetches the model, and writes the sentences as its inputs
opdock run --model FOLDER/model.onnx --input ... --output-dir FOLDER/outputs
python search.py rank FOLDER       compares the sentences by the model's output
"""

import argparse
import hashlib
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
SHA256 = {
    "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}

QUESTION = "What should I cook tonight?"
SENTENCES = [
    "The last train leaves at eleven.",
    "Pasta with garlic and olive oil makes a quick dinner.",
    "The compiler rejects this template.",
    "Our cat sleeps on the radiator all winter.",
]


def fetch(name: str, folder: Path) -> None:
    cached = Path(hf_hub_download(REPOSITORY, name, revision=REVISION))
    if hashlib.sha256(cached.read_bytes()).hexdigest() != SHA256[name]:
        raise SystemExit(f"{cached} has the wrong checksum: delete what it links to, and try again")
    shutil.copyfile(cached, folder / cached.name)


def prepare(folder: Path) -> None:
    inputs = folder / "inputs"
    inputs.mkdir(parents=True, exist_ok=True)
    for name in SHA256:
        fetch(name, folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest sentence
    rows = tokenizer.encode_batch([QUESTION, *SENTENCES])
    np.save(inputs / "input_ids.npy", np.int64([row.ids for row in rows]))
    np.save(inputs / "attention_mask.npy", np.int64([row.attention_mask for row in rows]))
    np.save(inputs / "token_type_ids.npy", np.int64([row.type_ids for row in rows]))


def rank(folder: Path) -> None:
    """A sentence's vector is the sum of its tokens' vectors, scaled to length 1."""
    states = np.load(folder / "outputs/last_hidden_state.npy")
    mask = np.load(folder / "inputs/attention_mask.npy")
    vectors = (states * mask[..., None]).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    print(QUESTION)
    for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], SENTENCES), reverse=True):
        print(f"{similarity:7.2f}  {sentence}")


if __name__ == "__main__":
    steps = {"prepare": prepare, "rank": rank}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    steps[arguments.step](arguments.folder)
