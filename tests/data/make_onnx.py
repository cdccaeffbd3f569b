"""Writes the small models in onnx/, which seed the fuzzer. It needs what tests/python needs:

PYTHONPATH=build/release/python:tests/python python tests/data/make_onnx.py
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Graph, port

f32, i64, u8, i8 = np.float32, np.int64, np.uint8, np.int8


def ramp(*shape, dtype=f32):
    steps = np.arange(np.prod(shape, dtype=int)).reshape(shape) * 5 % 13
    return (steps / 8 - 0.75 if dtype == f32 else steps).astype(dtype)


def old_classifier(g):
    x = g.Pad(g.input(f32, ["batch", 2, 6, 6]), pads=[0, 0, 1, 1] * 2, mode="reflect")
    x = g.Conv(x, ramp(4, 1, 3, 3), ramp(4), group=2)
    x = g.Clip(g.BatchNormalization(x, *[ramp(4) + 1] * 4), min=0.0, max=6.0)
    x = g.MaxPool(g.Upsample(x, scales=[1.0, 1.0, 2.0, 2.0]), kernel_shape=[3, 3], strides=[2, 2])
    g.Softmax(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), ramp(3, 4), ramp(3), transB=1))


def encoder(g):
    x = g.Gather(ramp(5, 8), g.input(i64, ["batch", "length"]))
    heads = g.Reshape(x, g.Concat(g.Shape(x, end=2), i64([2, -1]), axis=0))
    q = g.Transpose(heads, perm=[0, 2, 1, 3])
    weights = g.Softmax(g.Div(g.MatMul(q, g.Transpose(heads, perm=[0, 2, 3, 1])), f32(2)))
    y = g.Reshape(g.Transpose(g.MatMul(weights, q), perm=[0, 2, 1, 3]), g.Shape(x))
    g.Gelu(g.LayerNormalization(g.Add(x, y), ramp(8), ramp(8)))


def control(g):
    x, body, step = g.input(f32, ["rows", 2]), g.inner(), g.inner()
    count, going, carried = body.input(i64, []), body.input(bool, []), body.input(f32)
    first, second = body.inner(), body.inner()
    chosen = body.If(
        body.Less(count, i64(1)),
        then_branch=first.graph(first.Concat(carried, x, axis=0)),
        else_branch=second.graph(second.Neg(carried)),
    )
    rows = g.Loop(i64(3), np.True_, x, body=body.graph(body.Identity(going), chosen))
    total = step.Add(step.input(f32, [2]), step.input(f32, [2]))
    results = [port(name, f32, [2]) for name in (total, step.Abs(total))]
    g.Scan(ramp(2), rows, body=step.graph(*results), num_scan_inputs=1, outputs=2)


def functions(g):
    body = g.inner()
    y = body.Mul(body.Elu(body.input(None)), body.Constant(value_floats=[1.0, 2.0]))
    body.nodes[0].attribute.add(name="alpha", ref_attr_name="a", type=onnx.AttributeProto.FLOAT)
    g.functions.append(body.function("Unit", y, attribute_protos=[helper.make_attribute("a", 0.5)]))
    g.op("local::Unit", g.Neg(g.op("local::Unit", g.input(f32, ["rows", 2]))), a=2.0)


def quantized(g):
    coding = f32(0.125), u8(3)
    x = g.QuantizeLinear(g.input(f32, [1, 2, 3, "width"]), *coding)
    x = g.QLinearConv(x, *coding, ramp(4, 2, 2, 2, dtype=i8), f32(1 / 64), i8(0), *coding)
    x = g.DequantizeLinear(
        g.op("com.microsoft::QLinearAdd", x, *coding, x, *coding, *coding), *coding
    )
    a, scale, zero = g.DynamicQuantizeLinear(g.Reshape(x, i64([-1, 4])), outputs=3)
    y = g.Mul(g.Cast(g.MatMulInteger(a, ramp(4, 3, dtype=i8), zero), to=1), scale)
    short = ramp(3, 3, dtype=i8).astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    g.MatMul(y, g.DequantizeLinear(short, ramp(2, 3), axis=0, block_size=2))


def decoder(g):
    x = g.input(f32, [1, "length", 16])
    x = g.op("com.microsoft::SkipSimplifiedLayerNormalization", x, x, ramp(16))
    options = {"K": 16, "N": 64, "bits": 4, "block_size": 16}
    packed = g.op(
        "com.microsoft::MatMulNBits", x, ramp(64, 1, 8, dtype=u8), ramp(64) / 8, **options
    )
    total = g.Cast(g.Gather(g.Shape(x), i64([1])), to=TensorProto.INT32)
    g.op(
        "com.microsoft::GroupQueryAttention",
        *(packed, None, None, None, None, g.Sub(total, np.int32(1)), total, ramp(4, 8), ramp(4, 8)),
        **{"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3},
    )


def recurrent(g):
    x, both = g.input(f32, ["length", "batch", 3]), {"direction": "bidirectional"}
    y = g.LSTM(x, ramp(2, 8, 3), ramp(2, 8, 2), ramp(2, 16), hidden_size=2, **both)
    y = g.ReduceMean(y, axes=[1], keepdims=0)
    g.GRU(y, ramp(1, 6, 2), ramp(1, 6, 2), hidden_size=2, linear_before_reset=1, outputs=2)


def indices(g):
    x = g.input(f32, ["rows", 4])
    values, places = g.TopK(x, i64([2]), outputs=2)
    x = g.ScatterElements(x, places, g.Neg(values), axis=-1, reduction="add")
    x = g.Slice(g.Tile(g.Trilu(x), i64([1, 2])), i64([-1]), i64([0]), i64([1]), i64([-2]))
    found = g.GatherND(x, g.Transpose(g.NonZero(x)))
    g.Unique(g.CumSum(found, i64(0)), outputs=4)


def detector(g):
    x = g.Resize(g.input(f32, [1, 1, 4, "width"]), f32([]), f32([1, 1, 2, 2]), mode="linear")
    x = g.ConvTranspose(x, ramp(1, 4, 2, 2), strides=[2, 2])
    boxes = f32([[0, 0, 3, 3], [0, 0, 3, 4], [2, 3, 6, 7]])
    kept = g.NonMaxSuppression(boxes[None], f32([[[0.5, 0.9, 0.7]]]), i64([2]), f32([0.5]))
    first, _, chosen = (g.Squeeze(c, axes=[1]) for c in g.Split(kept, axis=1, outputs=3))
    g.RoiAlign(g.DepthToSpace(x, blocksize=2), g.Gather(boxes, chosen), first, output_width=2)


def stored_forms(g):
    """Typed fields, a sparse tensor, strings, a sequence, and an initializer that is an input."""
    g.initializers.append(helper.make_tensor("half", TensorProto.FLOAT16, [2], [0.5, -2]))
    g.initializers.append(helper.make_tensor("words", TensorProto.STRING, [2], [b"1.5", b"-3"]))
    stored = [numpy_helper.from_array(x) for x in (f32([7]), i64([1]))]
    sparse = g.Constant(sparse_value=helper.make_sparse_tensor(*stored, [2]))
    weight = g.constant(ramp(2), g.input(f32, [2]))
    parts = g.SequenceConstruct(g.Cast("half", to=1), g.Cast("words", to=1), sparse, weight)
    rows = g.ConcatFromSequence(g.SequenceInsert(parts, g.input(f32, [2])), axis=0, new_axis=1)
    g.Einsum(rows, rows, equation="ij,ik->jk")


OPSETS = {
    old_classifier: 7,
    detector: 11,
    recurrent: 14,
    control: 16,
    stored_forms: 17,
    indices: 18,
    functions: 19,
    encoder: 20,
    quantized: 21,
    decoder: 21,
}

if __name__ == "__main__":
    for build, opset in OPSETS.items():
        graph = Graph(opset)
        build(graph)
        model = onnx.shape_inference.infer_shapes(graph.model())
        model.graph.ClearField("value_info")
        onnx.save(model, Path(__file__).parent / "onnx" / f"{build.__name__}.onnx")
