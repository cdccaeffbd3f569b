"""A small language model as PyTorch's exporter writes one, and the same in NumPy."""

import numpy as np
from onnx_models import Graph, port

f32 = np.float32
TOKENS, WIDTH, HEADS, LONGEST = 11, 32, 2, 12


def make_weights():
    random = np.random.default_rng(0)
    shapes = {"embed.weight": (TOKENS, WIDTH), "places.weight": (LONGEST, WIDTH)}
    shapes |= {"norm.weight": (WIDTH,), "norm.bias": (WIDTH,)}
    for name in "qkv":
        shapes |= {f"{name}.weight": (WIDTH, WIDTH), f"{name}.bias": (WIDTH,)}
    return {name: f32(random.normal(0, 0.3, shape)) for name, shape in shapes.items()}


def decoder(dtype=f32):
    """Its products' matrices have lost their names, and the last is a copy of the table."""
    g = Graph(opset=17)
    weights = {name: value.astype(dtype) for name, value in make_weights().items()}

    def named(name):
        return g.constant(weights[name], name)

    ids = g.input(np.int64, ["batch", "length"], "input_ids")
    mask = g.input(np.int64, ["batch", "length"], "attention_mask")
    places = g.input(np.int64, ["batch", "length"], "position_ids")
    x = g.Add(g.Gather(named("embed.weight"), ids), g.Gather(named("places.weight"), places))
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(centred, dtype(2)), axes=[-1])
    normal = g.Div(centred, g.Sqrt(g.Add(variance, np.array([1e-3], dtype))))
    normal = g.Add(g.Mul(normal, named("norm.weight")), named("norm.bias"))

    def heads(name, order):
        matrix = g.constant(weights[f"{name}.weight"], f"onnx::MatMul_{ord(name)}")
        y = g.Add(named(f"{name}.bias"), g.MatMul(normal, matrix))
        return g.Transpose(g.Reshape(y, [0, 0, HEADS, -1]), perm=order)

    scores = g.MatMul(heads("q", [0, 2, 1, 3]), heads("k", [0, 2, 3, 1]))
    length = g.Shape(ids, start=1)
    future = np.triu(np.full((LONGEST, LONGEST), -1e4, dtype), 1)
    causal = g.Slice(future, [0, 0], g.Concat(length, length, axis=0))
    is_padding = g.Sub(
        dtype(1), g.Cast(g.Unsqueeze(mask, [1, 2]), to=port("", dtype).type.tensor_type.elem_type)
    )
    scores = g.Add(
        g.Add(g.Mul(scores, np.array([0.25], dtype)), causal), g.Mul(is_padding, dtype(-1e4))
    )
    mixed = g.MatMul(g.Softmax(scores), heads("v", [0, 2, 1, 3]))
    g.Add(x, g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1]), outputs=["hidden"])
    g.MatMul("hidden", g.constant(weights["embed.weight"].T, "onnx::MatMul_1"), outputs=["logits"])
    return g.model(port("logits", dtype, ["batch", "length", TOKENS]))


def logits(w, ids, mask):
    count, length = ids.shape
    x = w["embed.weight"][ids].astype(float) + w["places.weight"][:length]
    centred = x - x.mean(-1, keepdims=True)
    normal = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-3)
    normal = normal * w["norm.weight"] + w["norm.bias"]
    q, k, v = (
        (normal @ w[f"{n}.weight"] + w[f"{n}.bias"])
        .reshape(count, length, HEADS, -1)
        .swapaxes(1, 2)
        for n in "qkv"
    )
    is_seen = np.tril(np.ones((length, length), bool)) & (mask[:, None, None] == 1)
    shares = np.where(is_seen, np.exp(0.25 * q @ k.swapaxes(2, 3)), 0)
    mixed = shares / shares.sum(-1, keepdims=True) @ v
    return (x + mixed.swapaxes(1, 2).reshape(x.shape)) @ w["embed.weight"].T


def loss(w, inputs, labels):
    z = logits(w, inputs["input_ids"], inputs["attention_mask"])
    logs = z - np.log(np.exp(z).sum(-1, keepdims=True))
    return -np.take_along_axis(logs, np.maximum(labels, 0)[..., None], -1)[labels >= 0].mean()


def batch(seed, count=4, length=7):
    """Each token is the one before it plus 3. Some rows end early."""
    random = np.random.default_rng(seed)
    tokens = (random.integers(0, TOKENS, (count, 1)) + 3 * np.arange(length + 1)) % TOKENS
    mask = np.int64(np.arange(length) < random.integers(1, length + 1, (count, 1)))
    return {"input_ids": tokens[:, :-1], "attention_mask": mask}, np.where(
        mask, tokens[:, 1:], -100
    )


def with_places(inputs):
    ids = inputs["input_ids"]
    return inputs | {"position_ids": np.tile(np.arange(ids.shape[1]), (len(ids), 1))}
