"""A small click table with a column of each kind, and a job for it."""

import numpy as np
import pandas as pd

FEATURES = {
    "numbers": {
        "type": "dense",
        "columns": ["age", "time"],
        "standardize": True,
        "missing": "mean",
    },
    "user": {"type": "category"},
    "city": {"type": "category", "buckets": 50},
    "tags": {"type": "category_list"},
    "seen": {"type": "id_list"},
    "title": {"type": "text", "buckets": 200, "word_ngrams": 2, "character_ngrams": 3},
}
BAGS = [name for name in FEATURES if name != "numbers"]


def frame(rows=400, seed=0, users=20):
    random = np.random.default_rng(seed)
    user = random.integers(users, size=rows)
    age = random.integers(18, 80, rows).astype(float)
    clicked = random.random(rows) < np.where(user % 2 == 1, 0.7, 0.1) * age / 60
    age[::17] = np.nan
    tags = ["a", "B", "c d", "é", "x|y", "it's"]
    return pd.DataFrame(
        {
            "age": age,
            "time": 1_700_000_000 + random.integers(10**6, size=rows),
            "user": user * 7,
            "city": random.choice(np.array(["Oslo", "São Paulo", " oslo", None]), rows),
            "tags": [random.choice(tags, random.integers(4)).tolist() for _ in range(rows)],
            "seen": [random.integers(30, size=random.integers(5)).tolist() for _ in range(rows)],
            "title": random.choice(["red shoes", "Blue hat for sale", ""], rows),
            "clicked": clicked.astype(int),
        }
    )


def job(data=(), bag=(), **keys):
    bags = [
        {"type": "EmbeddingBag", "name": f"{name}_bag", "inputs": [name], "size": 8, **dict(bag)}
        for name in BAGS
    ]
    joined = {"type": "Concat", "inputs": ["numbers", *(layer["name"] for layer in bags)]}
    return {
        "data": {"label": "clicked", "features": FEATURES, **dict(data)},
        "layers": [*bags, joined, {"type": "FC", "size": 16}, {"type": "Relu"}, {"type": "FC"}],
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "adagrad"},
        "schedule": {"epochs": 2, "batch_size": 32, "rate": 0.1},
    } | keys


def schedule(epochs, rate=0.1):
    return {"epochs": epochs, "batch_size": 32, "rate": rate}
