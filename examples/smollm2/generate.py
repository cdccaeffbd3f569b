"""Answers a prompt with SmolLM2, one token at a time.

optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct FOLDER
python generate.py FOLDER "Why is the sky blue?"
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import opdock

END = "<|im_end|>"


def continue_greedily(model: opdock.Model, prompt: list[int]) -> Iterator[int]:
    # The session keeps the keys and values of all earlier tokens, so each run gets only new ones.
    session = model.session({"present.*": "past_key_values.*"})
    new, seen = prompt, 0
    while True:
        feeds = {
            "input_ids": [new],
            "position_ids": np.arange(seen, seen + len(new))[None],
            "attention_mask": np.ones((1, seen + len(new)), np.int64),
        }
        seen += len(new)
        new = [int(session.predict(feeds)["logits"][0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=200, help="at most")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    chat = f"<|im_start|>user\n{options.prompt}{END}\n<|im_start|>assistant\n"
    tokens = continue_greedily(opdock.Model(options.folder), tokenizer.encode(chat).ids)
    text = DecodeStream()
    for _, token in zip(range(options.tokens), tokens):
        if token == tokenizer.token_to_id(END):
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
