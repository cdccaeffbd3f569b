"""Products, normalizations, attention, recurrent layers and transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch.nn import functional as nn

from .sources import adapted, by_onnx, by_runtime, by_torch, formula, renamed
from .table import INF, Table


def fill(t: Table) -> None:
    for part in (products, normalizations, attention, recurrent, signals):
        part(t)


def matmul(a: Any, b: Any, trans_a: int = 0, trans_b: int = 0) -> Any:
    return (a.swapaxes(-1, -2) if trans_a else a) @ (b.swapaxes(-1, -2) if trans_b else b)


def grouped_matmul(x: Any, w: Any, groups: Any, trans_b: int = 0) -> Any:
    return np.einsum("mk,msnk->msn" if trans_b else "mk,mskn->msn", x, w[groups])


def products(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("MatMul", "A B > Y", formula(matmul))
    op("broadcast", f(2, 1, 2, 4), f(3, 4, 1))
    op("transposed", f(2, 4, 3), f(5, 4), trans_a=1, trans_b=1)
    op("vector_first", f(3, dtype="f8"), f(2, 3, 2, dtype="f8"))
    op("vector_second", n(2, 3, dtype="i4"), n(3, dtype="i4"))
    op("float16", f(2, 3, dtype="f2"), f(3, 2, dtype="f2"))
    op("sum_of_nothing", f(2, 0), f(0, 3))
    op.refuses("inner sizes that differ", f(1, 2), f(3, 1))
    exact = by_torch(matmul)
    op("gradient_broadcast", f(2, 1, 4, 5), f(3, 5, 1), by=exact, seed=f(2, 3, 4, 1))
    op("gradient_shared", f(2, 3, 4), f(5, 4), by=exact, seed=f(2, 3, 5), trans_b=1)
    op("gradient_transposed", f(2, 4, 3), f(4, 5), by=exact, seed=f(2, 3, 5), trans_a=1)
    op("gradient_vector_first", f(3), f(2, 3, 4), by=exact, seed=f(2, 4))
    op("gradient_vector_second", f(2, 3, 4), f(4), by=exact, seed=f(2, 3))

    op = t.op("GroupedMatMul", "X W groups > Y", formula(grouped_matmul))
    op("two_each", f(5, 4), f(3, 4, 1), n(5, 2, low=0, high=2))
    op("transposed", f(3, 2), f(2, 4, 2), n(3, 1, low=0, high=1, dtype="i4"), trans_b=1)
    op.refuses("a group out of range", f(1, 1), f(2, 1, 1), [[2]])

    op = t.op("Einsum", "A B C > Y", formula(lambda *x, equation: np.einsum(equation, *x)))
    op("ellipsis", f(2, 3, 4), f(1, 2, 4), equation="...ij,...kj->...ki")
    op("diagonal", f(2, 3, 3), equation="bii->ib")
    op("implicit_output", n(2, 3), n(3, 4), n(4), equation="zj, jk, k")
    op("outer", f(2), f(3), equation="j,i")
    op.refuses("sizes that differ", f(2), f(3), equation="i,i")
    op.refuses("an unknown output axis", f(2), equation="i->j")

    op = t.op("Det", "X > Y", formula(np.linalg.det))
    op("batch", f(2, 3, 3))
    op("needs_a_pivot", np.array([[0, 2], [3, 1]], "f8"))
    op("singular", [[1.0, 2], [2, 4]])
    op.refuses("an oblong matrix", f(2, 3))


def layer_norm(
    x: Any, scale: Any = None, bias: Any = None, axis: int = -1, epsilon: float = 1e-5
) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean, inverse = x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + epsilon) ** -0.5
    y = (x - mean) * inverse * (1 if scale is None else scale) + (0 if bias is None else bias)
    return y, mean.astype("f4"), inverse.astype("f4")


def rms_norm(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-5) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon) * scale


def lrn(x: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Any:
    windows = [x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(x.shape[1])]
    sums = np.stack([(window**2).sum(1) for window in windows], 1)
    return x / (bias + alpha / size * sums) ** beta


def normalizations(t: Table) -> None:
    f = t.floats
    for name, function in (("Softmax", nn.softmax), ("LogSoftmax", nn.log_softmax)):
        op = t.op(name, "X > Y", by_torch(lambda x, axis=-1, g=function: g(x, axis)))
        op("last_axis", f(2, 5))
        op("middle_axis", f(2, 3, 2), axis=-2)
        op("large", [[1000, 1001, -INF], [-1000, 0, -200]])
        op("float64", f(3, 2, dtype="f8"), axis=0)
    op.refuses("an axis out of range", f(2), axis=1)

    op = t.op("LayerNorm", "X scale bias > Y mean inverse_std", formula(layer_norm))
    op("statistics", f(2, 5), f(5), f(5))
    op("broadcast", f(2, 2, 3), f(2, 1, 3), axis=-2, epsilon=0.1, outputs=1)
    op("skips_scale", f(2, 3), None, f(3), outputs=1)
    op("float16", f(2, 3, dtype="f2"), f(3, dtype="f2"))
    op.refuses("a scale of another size", f(2, 3), f(2))

    op = t.op("RMSNorm", "X scale > Y", formula(rms_norm))
    op("last_axis", f(2, 5), f(5))
    op("broadcast", f(2, 2, 3), f(2, 1), axis=1, epsilon=0.1)
    op("float16", f(2, 3, dtype="f2"), f(3, dtype="f2"))

    op = t.op("InstanceNorm", "X scale bias > Y", by_onnx("InstanceNormalization"))
    op("one_axis", f(2, 3, 4), f(3), f(3))
    op("three_axes", f(1, 2, 2, 1, 3), f(2), f(2), epsilon=0.1)
    op.refuses("a scale of another size", f(1, 2, 2), f(3), f(2))

    slots = "X scale bias mean var > Y new_mean new_var"
    op = t.op("BatchNorm", slots, by_onnx("BatchNormalization"))
    op("inference", f(2, 3, 1, 2), f(3), f(3), f(3), f(3, low=0.2), epsilon=0.1)
    op("matrix", f(2, 3), f(3), f(3), f(3), f(3, low=0.2))
    inputs = f(3, 2, 2), f(2), f(2), f(2), f(2, low=0.2)
    op("training", *inputs, by=by_onnx("BatchNormalization", 3), training_mode=1, momentum=0.7)

    op = t.op("LRN", "X > Y", formula(lrn))
    op("odd_size", f(1, 5, 2, 1), size=3, alpha=0.8, beta=0.6, bias=1.5)
    op("even_size", f(2, 5, 1), size=4, alpha=2.0)
    op.refuses("a size of 0", f(1, 2, 1, 1), size=0)


def attend(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    counts: Any = None,
    first: Any = None,
    left_window: int = -1,
    right_window: int = -1,
    join_heads: int = 0,
) -> Any:
    """What ONNX's Attention lacks."""
    first = counts - q.shape[2] if first is None else first
    keys = np.arange(k.shape[2])
    ahead = keys - np.arange(q.shape[2])[:, None] - first.reshape(-1, 1, 1, 1)
    seen = (-left_window <= ahead) & (ahead <= right_window)
    seen &= True if counts is None else keys < counts.reshape(-1, 1, 1, 1)
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * seen
    y = weights / weights.sum(3, keepdims=True) @ v
    return y.swapaxes(1, 2).reshape(len(y), q.shape[2], -1) if join_heads else y


def onnx_attention(run: Any, *inputs: Any, **args: Any) -> Any:
    # ONNX has the past keys and values before the counts, and the present ones before the scores.
    results = run(*inputs[:4], *((None, None, inputs[4]) if inputs[4:] else ()), **args)
    return (results[0], results[3]) if "qk_matmul_output_mode" in args else results[0]


def rotate_whole(x: Any, cos: Any, sin: Any, whole_tables: int) -> Any:
    first, second = np.split(x, 2, -1)
    return x * cos[:, None] + np.concatenate([-second, first], -1) * sin[:, None]


def attention(t: Table) -> None:
    f = t.floats
    source = renamed(
        adapted(by_onnx("Attention", 4), onnx_attention),
        heads="q_num_heads",
        key_heads="kv_num_heads",
        causal="is_causal",
        scores="qk_matmul_output_mode",
    )
    op = t.op("Attention", "Q K V mask key_counts first_positions > Y scores", source)
    op("shared_keys_causal", f(1, 2, 3, 4), f(1, 1, 5, 4), f(1, 1, 5, 2), causal=1)
    op("rank_3_mask", f(1, 2, 6), f(1, 4, 3), f(1, 4, 3), f(2, 4), heads=2, key_heads=1, scale=0.3)
    mask = [[True, False, True], [False, False, False]]
    op("query_without_keys", f(1, 1, 2, 2), f(1, 1, 3, 2), f(1, 1, 3, 2), mask)
    op("capped_weights", f(1, 1, 2, 2), f(1, 1, 3, 2), f(1, 1, 3, 1), softcap=1.5, scores=3)
    op("counts_skips_mask", f(2, 1, 2, 2), f(2, 1, 4, 2), f(2, 1, 4, 1), None, [4, 3], causal=1)
    inputs: Any = f(1, 2, 2, 2), f(1, 2, 5, 2), f(1, 2, 5, 1), None, None, [1]
    op("windows", *inputs, by=formula(attend), left_window=1, right_window=1, join_heads=1)
    op.refuses("heads that do not divide", f(1, 3, 1, 1), f(1, 2, 1, 1), f(1, 2, 1, 1))

    source = renamed(by_onnx("RotaryEmbedding"), heads="num_heads", rotated="rotary_embedding_dim")
    op = t.op("RotaryEmbedding", "X cos sin > Y", source)
    op("halves", f(1, 2, 3, 4), f(1, 3, 2), f(1, 3, 2))
    op("interleaved_part", f(2, 1, 12), f(2, 1, 2), f(2, 1, 2), heads=2, rotated=4, interleaved=1)
    op("whole", f(2, 1, 2, 4), f(1, 2, 4), f(1, 2, 4), by=formula(rotate_whole), whole_tables=1)
    op.refuses("tables of another length", f(1, 1, 2, 2), f(1, 3, 1), f(1, 3, 1))

    def rule(name: str) -> Any:
        return by_onnx("LinearAttention", 2, widens=False, update_rule=name)

    op = t.op("LinearAttention", "Q K V state decay beta > Y last_state", rule("linear"))
    heads: dict[str, Any] = {"q_num_heads": 2, "kv_num_heads": 1}
    op("linear", f(1, 3, 4), f(1, 3, 2), f(1, 3, 1), **heads)
    # Small keys keep the delta rule stable at any length.
    q, k, v, rate = (
        f(1, 3, 4),
        f(1, 3, 2, low=-0.6, high=0.6),
        f(1, 3, 2),
        f(1, 3, 1, low=0, high=1),
    )
    inputs = q, k, v, f(1, 1, 2, 2), f(1, 3, 2, high=0), rate
    op("gated_delta", *inputs, by=rule("gated_delta"), scale=0.4, **heads)
    op("delta_skips_state", q, k, v, None, None, rate, by=rule("delta"), **heads)


def with_hidden_size(run: Any, *inputs: Any, **args: Any) -> Any:
    return run(*inputs, hidden_size=inputs[2].shape[2], **args)


def recurrent(t: Table) -> None:
    def f(*shape: int) -> Any:
        return t.floats(*shape, low=-0.8, high=0.8)

    layers: dict[str, tuple[int, list[str], dict[str, Any]]] = {
        "RNN": (1, ["LeakyRelu"], {}),
        "GRU": (3, ["HardSigmoid", "Softsign"], {"linear_before_reset": 1}),
        "LSTM": (4, ["HardSigmoid", "Softsign", "Tanh"], {"input_forget": 1}),
    }
    for name, (gates, activations, args) in layers.items():
        source = adapted(by_runtime(name, 3 if name == "LSTM" else 2), with_hidden_size)
        op = t.op(name, "X W R B lengths first_h first_c peepholes > Y last_h last_c", source)
        w, r, b = f(1, 2 * gates, 3), f(1, 2 * gates, 2), f(1, 4 * gates)
        op("forward", f(4, 1, 3), w, r, b)
        cells = (f(2, 2, 1), f(2, 3)) if name == "LSTM" else ()
        inputs = f(3, 2, 1), f(2, gates, 1), f(2, gates, 1), None, np.array([2, 3], "i4")
        op("both_ways_skips_bias", *inputs, f(2, 2, 1), *cells, direction="bidirectional")
        args = {"activations": activations, "activation_alpha": [0.3], "clip": 0.9, **args}
        op("attributes", t.floats(4, 1, 3), w, r, b, direction="reverse", **args)
        op.refuses("a length beyond the steps", f(1, 1, 3), w, r, b, np.array([2], "i4"))


def dft(x: Any, length: Any, axis: Any, inverse: int = 0, onesided: int = 0) -> Any:
    signal = x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]
    function = getattr(np.fft, "i" * inverse + "r" * onesided + "fft")
    y = function(signal, length if length is None else int(length), axis % x.ndim)
    return y[..., None] if inverse and onesided else np.stack([y.real, y.imag], -1)


def signals(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("DFT", "X length axis > Y", formula(dft))
    op("padded_onesided", f(2, 5, 1), 8, 1, onesided=1)
    op("prime_skips_length", f(1, 7, 2), None, -2)
    op("inverse_cut", f(4, 2, 2, dtype="f8"), 3, 0, inverse=1)
    op("back_to_real", f(1, 4, 2), 6, 1, inverse=1, onesided=1)
    op.refuses("three parts of a number", f(1, 2, 3), 2, 1)

    slots = "bands length sample_rate lowest highest > Y"
    op = t.op("MelWeightMatrix", slots, by_onnx("MelWeightMatrix", widens=False))
    op("three_bands", 3, 32, 8000, 100.0, 3800.0)
    op("narrow_bands", 5, 8, 8000, 0.0, 4000.0)

    op = t.op("TfIdfVectorizer", "X > Y", by_onnx("TfIdfVectorizer"))
    pool: dict[str, Any] = {
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0],
        "ngram_counts": [0, 2],
        "ngram_indexes": [4, 0, 1, 3, 2],
        "max_gram_length": 2,
    }
    op("counts", n(2, 9, low=0, high=2), mode="TF", min_gram_length=1, max_skip_count=0, **pool)
    pool.update(weights=[0.5, 1.5, 2.5, 3.5, 4.5], ngram_indexes=[0, 1, 2, 3, 4])
    for mode in ("IDF", "TFIDF"):
        tokens = n(9, low=0, high=2, dtype="i4")
        op(mode.lower(), tokens, mode=mode, min_gram_length=2, max_skip_count=2, **pool)
