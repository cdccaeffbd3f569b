"""The rows of width.py: for each family of operators, calls on shapes that a seed draws."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F

Shape = tuple[int, ...]


@dataclass
class Row:
    """One call. `peer` computes the same from PyTorch's tensors, and gives the first output."""

    op: str
    inputs: list[np.ndarray]
    peer: Callable[..., torch.Tensor]
    attributes: dict[str, Any] = field(default_factory=dict)
    by: tuple[int, ...] = (0,)  # the inputs whose gradients are timed too
    outputs: int = 1
    compared: int = 0  # the output that `peer` gives

    def label(self) -> str:
        dtype = self.inputs[0].dtype.name.removeprefix("float32")
        shapes = " ".join("x".join(map(str, x.shape)) or "()" for x in self.inputs[:2])
        settings = " ".join(f"{name}={value}" for name, value in self.attributes.items())
        return " ".join(filter(None, (self.op, dtype, shapes, settings)))


class Draw:
    def __init__(self, seed: int, family: str) -> None:
        self.rng = np.random.default_rng([seed, *family.encode()])

    def size(self, low: int, high: int) -> int:
        """From low to high, each order of magnitude alike."""
        return int(np.exp(self.rng.uniform(np.log(low), np.log(high + 1))))

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def matrices(self) -> list[Shape]:
        """A tiny, a skinny, a wide, an odd and a huge one."""
        return [
            (self.size(1, 8), self.size(2, 8)),
            (self.size(20_000, 200_000), self.size(2, 8)),
            (self.size(1, 8), self.size(20_000, 200_000)),
            (self.size(300, 3000) | 1, self.size(9, 300) | 1),
            (self.size(1500, 3000), self.size(1500, 3000)),
        ]

    def images(self) -> list[Shape]:
        """Many small ones, one with few channels, and a few with many."""
        sizes = [
            (self.size(16, 64), self.size(8, 32), self.size(5, 14)),
            (1, self.size(1, 4), self.size(100, 300)),
            (self.size(1, 8), self.size(32, 200), self.size(14, 56)),
        ]
        return [(n, c, side, side + self.size(1, 3) - 1) for n, c, side in sizes]

    def values(self, *shape: int, dtype: Any = np.float32, positive: bool = False) -> np.ndarray:
        if np.issubdtype(dtype, np.integer):
            return self.rng.integers(1, 100, shape).astype(dtype)
        x = self.rng.standard_normal(shape, np.float32)
        return (np.abs(x) + 0.5 if positive else x).astype(dtype)

    def distinct(self, *shape: int) -> np.ndarray:
        """So that no maximum is tied."""
        count = int(np.prod(shape))
        return (self.rng.permutation(count) / count).astype(np.float32).reshape(shape)

    def ids(self, stop: int, count: int) -> np.ndarray:
        return self.rng.integers(0, stop, count)


def functions(r: Draw) -> Iterator[Row]:
    exponent = r.pick(3.0, 1.7, -0.5, 0.3)
    table: dict[str, tuple[Callable[..., torch.Tensor], dict[str, Any]]] = {
        "Relu": (torch.relu, {}),
        "LeakyRelu": (F.leaky_relu, {"alpha": 0.01}),
        "Elu": (F.elu, {}),
        "Gelu": (F.gelu, {}),
        "Sigmoid": (torch.sigmoid, {}),
        "Tanh": (torch.tanh, {}),
        "Exp": (torch.exp, {}),
        "Abs": (torch.abs, {}),
        "Clip": (lambda x: x.clamp(-1, 1), {"min": -1.0, "max": 1.0}),
        "Log": (torch.log, {}),
        "Sqrt": (torch.sqrt, {}),
        "Pow": (lambda x: x**exponent, {"exponent": exponent}),
    }
    for op, (peer, attributes) in table.items():
        x = r.values(*r.pick(*r.matrices()), positive=op in ("Log", "Sqrt", "Pow"))
        yield Row(op, [x], peer, attributes)


def arithmetic(r: Draw) -> Iterator[Row]:
    peers = {"Add": torch.add, "Sub": torch.sub, "Mul": torch.mul, "Div": torch.div}
    for rows, columns in r.matrices():
        for other in ((rows, columns), (columns,), (rows, 1)):
            op = r.pick(*peers)
            inputs = [r.values(rows, columns), r.values(*other, positive=True)]
            yield Row(op, inputs, peers[op], by=(0, 1))
    for dtype in (np.float64, np.int32, np.int64):
        rows, columns = r.pick(*r.matrices())
        other = r.pick((rows, columns), (columns,), (rows, 1))
        op = r.pick("Add", "Mul")
        inputs = [r.values(rows, columns, dtype=dtype), r.values(*other, dtype=dtype)]
        yield Row(op, inputs, peers[op], by=())
    shape = r.pick(*r.matrices())
    yield Row("Pow", [r.values(*shape, positive=True), r.values(*shape)], torch.pow, by=(0, 1))
    yield Row("Max", [r.values(*shape), r.values(*shape)], torch.maximum, by=(0, 1))
    for n, c, h, w in r.images():
        yield Row("PRelu", [r.values(n, c, h, w), r.values(c)], F.prelu, by=(0, 1))


def casts(r: Draw) -> Iterator[Row]:
    others = ("float16", "float64", "uint8", "int32", "int64", "bool")
    pairs = [pair for other in others for pair in (("float32", other), (other, "float32"))]
    for source, target in [*pairs, ("int64", "int32"), ("int32", "int64")]:
        x = r.values(*r.pick(*r.matrices()), positive=True).astype(source)
        dtype = getattr(torch, target)
        yield Row("Cast", [x], lambda x, dtype=dtype: x.to(dtype), {"to": target}, by=())


def reductions(r: Draw) -> Iterator[Row]:
    peers = {"ReduceSum": torch.sum, "ReduceMean": torch.mean, "ReduceMax": torch.amax}
    for shape in r.matrices():
        x = r.distinct(*shape)
        for axis in (0, 1):
            op = r.pick(*peers)
            peer = lambda x, f=peers[op], axis=axis: f(x, axis, keepdim=True)  # noqa: E731
            yield Row(op, [x], peer, {"axes": [axis]})
            yield Row("ArgMax", [x], lambda x, a=axis: x.argmax(a, True), {"axis": axis}, by=())
        k = r.size(1, min(shape[1], 100))
        yield Row("TopK", [x], lambda x, k=k: x.topk(k).values, {"k": k}, outputs=2)


def losses(r: Draw) -> Iterator[Row]:
    def logistic(x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return F.binary_cross_entropy_with_logits(x, target, reduction="none").mean(1)

    for rows, columns in r.matrices():
        x, y = r.values(rows, columns), r.values(rows, columns)
        yield Row("Softmax", [x], lambda x: x.softmax(1))
        labels = r.ids(columns, rows)
        yield Row("SoftmaxWithLoss", [x, labels], F.cross_entropy, outputs=2, compared=1)
        yield r.pick(
            Row("SigmoidCrossEntropyWithLogits", [x, np.array(y > 0, np.float32)], logistic),
            Row("CosineSimilarity", [x, y], F.cosine_similarity, by=(0, 1)),
            Row("DotProduct", [x, y], torch.linalg.vecdot, by=(0, 1)),
        )


def normalizations(r: Draw) -> Iterator[Row]:
    def layer_norm(x: torch.Tensor, *affine: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, x.shape[1:], *affine)

    def instance_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return F.instance_norm(x, weight=scale, bias=bias)

    def batch_norm(x: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
        return F.batch_norm(x, *vectors[2:], *vectors[:2])

    for rows, columns in r.matrices():
        inputs = [r.values(rows, columns), r.values(columns), r.values(columns)]
        yield Row("LayerNorm", inputs, layer_norm, {"elementwise_affine": 1}, (0, 1, 2), 3)
    for shape in r.images():
        x, vectors = r.values(*shape), [r.values(shape[1], positive=True) for _ in range(4)]
        yield Row("InstanceNorm", [x, *vectors[:2]], instance_norm, by=(0, 1, 2))
        yield Row("SpatialBN", [x, *vectors], batch_norm, {"is_test": 1}, (0, 1, 2))


def rearrangements(r: Draw) -> Iterator[Row]:
    for rows, columns in r.matrices():
        dtype = r.pick(np.float32, np.float32, np.float16, np.uint8, np.int64)
        by = (0,) if dtype == np.float32 else ()
        x = r.values(rows, columns, dtype=dtype)
        yield Row(
            "Transpose", [x], lambda x: x.T.clone(memory_format=torch.contiguous_format), by=by
        )
        yield Row("Concat", [x, x.copy()], lambda *xs: torch.cat(xs, 1), {"axis": 1}, by, 2)
        bounds = {"starts": [0, 1], "ends": [-1, -1]}
        yield Row("Slice", [x], lambda x: x[:, 1:].clone(), bounds, by)
        settings = {"tiles": columns, "axis": 1}
        yield Row("Tile", [x[:, :1].copy()], lambda x, n=columns: x.repeat(1, n), settings, by)
    for shape in r.images():
        x, axes = r.values(*shape), r.pick([0, 2, 3, 1], [0, 2, 1, 3], [1, 0, 3, 2], [3, 1, 2, 0])
        peer = lambda x, a=axes: x.permute(a).clone(memory_format=torch.contiguous_format)  # noqa: E731
        yield Row("Transpose", [x], peer, {"axes": axes})
        yield Row(
            "PadImage", [x], lambda x: F.pad(x, (2,) * 4, "reflect"), {"pad": 2, "mode": "reflect"}
        )
        scales = {"height_scale": 2.0, "width_scale": 2.0}
        yield Row("ResizeNearest", [x], lambda x: F.interpolate(x, scale_factor=2), scales)


def lookups(r: Draw) -> Iterator[Row]:
    for width in (1, r.size(2, 8), r.size(9, 40), r.size(41, 300)):
        height, count = r.size(1000, 2_000_000 // (width + 4)), r.size(5000, 100_000)
        table, ids = r.values(height, width), r.ids(height, count)
        yield Row("Gather", [table, ids], lambda table, ids: table.index_select(0, ids), by=())

        def add_rows(x: torch.Tensor, ids: torch.Tensor, height: int = height) -> torch.Tensor:
            return x.new_zeros(height, x.shape[1]).index_add_(0, ids, x)

        inputs = [r.values(count, width), ids]
        yield Row("UnsortedSegmentSum", inputs, add_rows, {"num_segments": height})

        length = r.size(1, 50)
        offsets = torch.arange(0, count // length * length, length)
        inputs = [table, ids[: len(offsets) * length], np.full(len(offsets), length, np.int32)]
        peer = lambda table, ids, _, o=offsets: F.embedding_bag(ids, table, o, mode="sum")  # noqa: E731
        yield Row("SparseLengthsSum", inputs, peer, by=())
    for stop in (r.size(10, 1000), r.size(10_000, 1_000_000), 2**62):
        ids = r.ids(stop, r.size(5000, 300_000))
        yield Row("Unique", [ids], lambda x: x.unique(return_inverse=True)[0], by=(), outputs=2)


def products(r: Draw) -> Iterator[Row]:
    few, some, many = (lambda: r.size(2, 8)), (lambda: r.size(30, 300)), (lambda: r.size(500, 2000))
    for m, k, n in (
        (few(), few(), few()),
        (1, many(), many()),
        (few(), many(), many()),
        (many(), many(), 1),
        (20 * many(), few(), few()),
        (few(), 20 * many(), few()),
        (some() | 1, some() | 1, some() | 1),
        (some(), many(), many()),
    ):
        yield Row("MatMul", [r.values(m, k), r.values(k, n)], torch.mm, by=(0, 1))
        yield Row("FC", [r.values(m, k), r.values(n, k), r.values(n)], F.linear, by=(0, 1, 2))
    for batch, m, k, n in ((many(), few(), few(), few()), (few(), some(), some(), some())):
        inputs = [r.values(batch, m, k), r.values(batch, k, n)]
        yield Row("BatchMatMul", inputs, torch.bmm, by=(0, 1))


def convolutions(r: Draw) -> Iterator[Row]:
    for n, c, h, w in r.images():
        x, filters = r.values(n, c, h, w), r.size(8, 64)
        for kernel, stride, groups in (
            (1, 1, 1),
            (3, r.pick(1, 2), 1),
            (r.pick(3, 5), r.pick(1, 2), c),
        ):
            count = filters if groups == 1 else c
            inputs = [x, r.values(count, c // groups, kernel, kernel), r.values(count)]
            settings = {"stride": stride, "pad": kernel // 2, "group": groups}
            peer = lambda *xs, s=(stride, kernel // 2, 1, groups): F.conv2d(*xs, *s)  # noqa: E731
            yield Row("Conv", inputs, peer, settings, (0, 1, 2))
        inputs = [x, r.values(c, r.size(3, 32), 4, 4)]
        peer = lambda *xs: F.conv_transpose2d(*xs, stride=2, padding=1)  # noqa: E731
        yield Row("ConvTranspose", inputs, peer, {"stride": 2, "pad": 1}, (0, 1))
    channels = r.size(8, 128)
    inputs = [
        r.values(r.size(1, 8), channels, r.size(200, 2000)),
        r.values(r.size(8, 128), channels, 5),
    ]
    yield Row("Conv", inputs, F.conv1d, by=(0, 1))


def pools(r: Draw) -> Iterator[Row]:
    for shape in r.images():
        x, window = r.distinct(*shape), r.pick((2, 2, 0), (3, 2, 1), (3, 1, 1))
        settings = dict(zip(("kernel", "stride", "pad"), window, strict=True))
        yield Row("MaxPool", [x], lambda x, w=window: F.max_pool2d(x, *w), settings)
        peer = lambda x, w=window: F.avg_pool2d(x, *w, count_include_pad=False)  # noqa: E731
        yield Row("AveragePool", [x], peer, settings)
        yield Row("AveragePool", [x], lambda x: x.mean((2, 3), True), {"global_pooling": 1})


FAMILIES = {
    family.__name__: family
    for family in (
        *(functions, arithmetic, casts, reductions, losses, normalizations),
        *(rearrangements, lookups, products, convolutions, pools),
    )
}
