"""Convolution, pooling, resampling, detection and image files."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np
from torch.nn import functional as nn

from .sources import adapted, by_onnx, by_runtime, by_torch, formula
from .table import EXACT, Table


def fill(t: Table) -> None:
    for part in (convolutions, pooling, resampling, detection, files):
        part(t)


def grouped_transpose(x: Any, w: Any, b: Any, group: int, dilations: list[int]) -> Any:
    return nn.conv_transpose1d(x, w, b, groups=group, dilation=dilations)


def convolutions(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("Conv", "X W b > Y", by_onnx("Conv"))
    op("one_axis", f(2, 4, 5), f(2, 2, 2), f(2), group=2, dilations=[2], pads=[1, 0])
    op("same_lower", f(1, 2, 3, 4), f(2, 2, 2, 3), auto_pad="SAME_LOWER", strides=[1, 2])
    op("three_axes", f(1, 1, 3, 2, 4), f(2, 1, 2, 1, 2), strides=[1, 1, 2], kernel_shape=[2, 1, 2])
    op("float64", f(1, 1, 2, 3, dtype="f8"), f(1, 1, 2, 2, dtype="f8"), auto_pad="SAME_UPPER")
    op.refuses("channels that differ", f(1, 2, 2), f(1, 3, 1))

    op = t.op("ConvTranspose", "X W b > Y", by_onnx("ConvTranspose"))
    args: dict[str, Any] = {"strides": [2, 1], "pads": [1, 0, 0, 1], "output_padding": [1, 0]}
    op("two_axes", f(1, 2, 2, 3), f(2, 1, 3, 2), f(1), **args)
    op(
        "groups",
        f(1, 4, 3),
        f(4, 1, 2),
        f(2),
        by=by_torch(grouped_transpose),
        group=2,
        dilations=[2],
    )
    op("same_upper", f(1, 1, 3), f(1, 2, 3), strides=[2], auto_pad="SAME_UPPER")
    runtime = by_runtime("ConvTranspose")
    op("output_shape", f(1, 1, 3), f(1, 1, 3), by=runtime, strides=[2], output_shape=[6])
    op("three_axes", f(1, 2, 2, 1, 2), f(2, 1, 1, 2, 2))

    op = t.op("Col2Im", "X image_shape block_shape > Y", by_onnx("Col2Im"))
    op("overlapping", f(1, 4, 6), [3, 4], [2, 2])
    op("window", f(2, 2, 4), [3, 3], [1, 2], strides=[2, 1], dilations=[1, 2], pads=[0, 1, 0, 0])
    op.refuses("too few blocks", f(1, 2, 1), [4], [2])

    op = t.op("DeformConv", "X W offsets b mask > Y", by_onnx("DeformConv"))
    op("bias", f(1, 2, 3, 3), f(2, 2, 2, 1), f(1, 4, 2, 3, low=-1, high=1), f(2))
    inputs: Any = f(1, 2, 2, 3), f(2, 1, 1, 2), f(1, 8, 1, 2, low=-1, high=1), None, f(1, 4, 1, 2)
    args = {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 1, 0, 0]}
    op("groups_skips_bias", *inputs, group=2, offset_group=2, **args)
    op.refuses("too few offsets", f(1, 1, 1, 2), f(1, 1, 1, 2), f(1, 2, 1, 1))

    op = t.op("ConvInteger", "X W x_zero_point w_zero_point > Y", by_runtime("ConvInteger"))
    x, w = (n(*s, low=0, high=255, dtype="u1") for s in ((1, 2, 3, 4), (3, 2, 2, 2)))
    op("padded", x, w, np.uint8(120), np.uint8(7), pads=[1, 0, 0, 1], strides=[2, 2])
    inputs = x.view("i1"), w.view("i1"), None, n(3, dtype="i1")
    op("filters_skips_zero_point", *inputs, by=by_onnx("ConvInteger"))


def pooling(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("MaxPool", "X > Y indices", by_runtime("MaxPool", 2), EXACT)
    args: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    op("indices_ceil", f(1, 2, 3, 5), ceil_mode=1, **args)
    op("column_major", f(1, 2, 3, 4), storage_order=1, pads=[1, 0, 0, 0], **args)
    op("dilated_int8", n(2, 1, 7, dtype="i1"), kernel_shape=[3], dilations=[2], pads=[1, 2])
    op("three_axes", f(1, 1, 2, 3, 2), kernel_shape=[2, 2, 1], auto_pad="SAME_LOWER", outputs=1)
    op("two_axes", f(1, 2, 3, 4), outputs=1, auto_pad="SAME_UPPER", **args)
    op.refuses("a window of another rank", f(1, 1, 2), **args)

    op = t.op("AveragePool", "X > Y", by_runtime("AveragePool"))
    op("padded", f(1, 2, 3, 4), pads=[1, 0, 0, 1], **args)
    overhang: dict[str, Any] = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    op("counts_pads_ceil", f(2, 1, 6), count_include_pad=1, ceil_mode=1, **overhang)
    op("dilated", f(1, 1, 3, 2, 3), kernel_shape=[2, 1, 2], dilations=[2, 1, 1])
    sums = by_torch(lambda x, **_: nn.avg_pool2d(x, 2, divisor_override=1))
    op("sum_float64", f(1, 1, 2, 5, dtype="f8"), by=sums, sum=1, **args)

    for name, function in (("GlobalAveragePool", np.mean), ("GlobalMaxPool", np.max)):
        source = formula(lambda x, g=function: g(x, tuple(range(2, x.ndim)), keepdims=True))
        op = t.op(name, "X > Y", source)
        op("two_axes", f(1, 2, 3, 4))
        op("one_axis_float64", f(2, 1, 3, dtype="f8"))


def resampling(t: Table) -> None:
    f, n = t.floats, t.ints
    op = t.op("Resize", "X roi scales sizes > Y", by_onnx("Resize"))

    def resize(name: str, mapping: str, *inputs: Any, **args: Any) -> None:
        op(name, *inputs, coordinate_transformation_mode=mapping, **args)

    op("nearest", f(1, 2, 2, 3), None, [1, 1, 1.5, 0.75])
    op("linear", f(1, 1, 2, 3), None, None, [1, 1, 3, 5], mode="linear")
    op(
        "cubic",
        f(2, 4),
        None,
        [1.5],
        mode="cubic",
        axes=[-1],
        cubic_coeff_a=-0.5,
        exclude_outside=1,
    )
    op("antialias", f(9), None, None, [4], mode="linear", antialias=1)
    op("not_larger", f(2, 4), None, None, [3, 2], keep_aspect_ratio_policy="not_larger")
    resize("ceil_int8", "asymmetric", n(4, dtype="i1"), None, None, [7], nearest_mode="ceil")
    resize("corners", "align_corners", f(2, 3), None, None, [3, 4], mode="cubic")
    resize("symmetric", "half_pixel_symmetric", f(3), None, [2.5], mode="linear")
    resize("to_one", "pytorch_half_pixel", f(3, 2), None, None, [1, 3], mode="linear")
    inputs = f(5), [0.25, 1.5], None, [4]
    resize("crop", "tf_crop_and_resize", *inputs, mode="linear", extrapolation_value=9.0)
    op.refuses("scales and sizes", f(2), None, [2.0], [4])
    op.refuses("a negative scale", f(2), None, [-1.0])

    op = t.op("GridSample", "X grid > Y", by_torch(grid_sample))
    op("linear", f(1, 2, 3, 4), f(1, 2, 3, 2, low=-1.3, high=1.3))
    op("nearest", f(2, 1, 3, 4), f(2, 1, 3, 2), mode="nearest", padding_mode="border")
    args: dict[str, Any] = {"mode": "cubic", "padding_mode": "reflection", "align_corners": 1}
    op("cubic", f(1, 1, 3, 4), f(1, 1, 5, 2), **args)
    op("three_axes", f(1, 1, 2, 3, 2), f(1, 1, 2, 2, 3, low=-1, high=1))
    op("in_pixels", f(1, 1, 2, 3), f(1, 1, 4, 2, low=-0.5), in_pixels=1)
    op.refuses("too many coordinates", f(1, 1, 1, 1), f(1, 1, 1, 3))

    grid = by_torch(
        lambda m, size, align_corners=0: nn.affine_grid(m, size.tolist(), align_corners > 0)
    )
    op = t.op("AffineGrid", "theta size > grid", grid)
    op("two_axes", f(2, 2, 3), [2, 1, 2, 3])
    op("three_axes", f(1, 3, 4), [1, 5, 2, 2, 2], align_corners=1)
    op.refuses("a matrix of another size", f(1, 2, 2), [1, 1, 2, 2])


def grid_sample(
    x: Any,
    grid: Any,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
    in_pixels: int = 0,
) -> Any:
    if in_pixels:
        grid = (2 * grid + 1) / grid.new_tensor(x.shape[:1:-1]) - 1
    mode = mode if mode == "nearest" else "bi" + mode
    return nn.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def roi_align(run: Any, *inputs: Any, aligned: int = 1, **args: Any) -> Any:
    mapping = "half_pixel" if aligned else "output_half_pixel"
    return run(*inputs, coordinate_transformation_mode=mapping, **args)


def detection(t: Table) -> None:
    f = t.floats
    op = t.op("RoIAlign", "X regions images > Y", adapted(by_onnx("RoiAlign"), roi_align))
    regions = [[0.3, 0.6, 3.4, 2.7], [1.2, -0.4, 5.6, 1.1]]
    op("adaptive", f(2, 1, 3, 4), regions, [1, 0], output_height=2, output_width=3)
    args: dict[str, Any] = {"mode": "max", "aligned": 0, "sampling_ratio": 2, "spatial_scale": 0.5}
    op("max_unaligned", f(1, 2, 3, 3), regions, [0, 0], output_width=2, **args)
    op.refuses("an image out of range", f(1, 1, 2, 2), regions[:1], [1])

    op = t.op("MaxRoIPool", "X regions > Y", by_runtime("MaxRoiPool"), EXACT)
    op("bins", f(2, 1, 3, 4), [[1, 0, 0, 3, 2.0], [0, 1, 1, 2, 2]], pooled_shape=[2, 3])
    op("outside", f(1, 2, 2, 3), [[0, 1.2, 0, 13, 3]], pooled_shape=[1, 3], spatial_scale=0.5)
    op.refuses("an image out of range", f(1, 1, 2, 2), [[1.0, 0, 0, 1, 1]], pooled_shape=[1, 1])

    slots = "boxes scores most iou_threshold score_threshold > selected"
    op = t.op("NonMaxSuppression", slots, by_runtime("NonMaxSuppression"))
    boxes = [[[0, 0, 2, 2], [2, 2.2, 0, 0.2], [1, 1, 3, 3], [5, 5, 6, 6], [5, 5.1, 6, 6.1]]]
    scores = [[[0.9, 0.8, 0.7, 0.2, 0.3], [0.1, 0.6, 0.15, 0.8, 0.5]]]
    op("two_classes", boxes, scores, [3], [0.5], [0.25])
    op("centres_skips_overlap", boxes, scores, [2], None, [0.12], center_point_box=1)
    op("keeps_none", boxes, scores)


def png_of(rgb: Any) -> Any:
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb), 0)
    chunks = [
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in [(b"IHDR", header), (b"IDAT", rows), (b"IEND", b"")]
    ]
    return np.frombuffer(b"\x89PNG\r\n\x1a\n" + b"".join(chunks), "u1")


def files(t: Table) -> None:
    def stored(_: Any, pixel_format: str = "RGB") -> Any:
        if pixel_format == "Grayscale":
            return ((rgb @ [[19595], [38470], [7471]] + 32768) >> 16).astype("u1")
        return rgb[..., ::-1] if pixel_format == "BGR" else rgb

    op = t.op("ImageDecoder", "file > image", formula(stored))
    rgb = t.ints(2, 3, 3, low=0, high=255, dtype="u1")
    op("png", png_of(rgb))
    op("bgr", png_of(rgb), pixel_format="BGR")
    op("grayscale", png_of(rgb), pixel_format="Grayscale")
    op.refuses("a file that is cut short", png_of(rgb)[:50])
    op.refuses("other bytes", np.zeros(16, "u1"))
