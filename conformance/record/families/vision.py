"""The operators of the vision plugin: detection and style transfer."""

from __future__ import annotations

import math
from typing import Any, Iterator, Sequence

import numpy as np
from common import LOOSE, TIGHT, Args, Array, Arrays, Case, Draw, Family, Tolerance, changed, f32

from .conv import channels_first, channels_last

FAMILY = Family("vision")

PIXELS = Tolerance(1e-5, 1e-4)  # coordinates of up to about 100, which are sums that cancel
WITHOUT_EDGE = {"legacy_plus_one": 0}


def random_boxes(r: Draw, *shape: int, reach: float = 30) -> Array:
    """Boxes along a last axis of 4, most of which overlap."""
    corners = r.uniform(0, reach / 2, *shape, 2)
    return np.concatenate([corners, corners + r.uniform(reach / 8, reach, *shape, 2)], -1)


def indexed(boxes: Array, images: Sequence[int]) -> Array:
    return np.concatenate([f32(*images)[:, None], boxes], 1)


def random_scores(r: Draw, *shape: int) -> Array:
    """In (0, 1), and no two of them equal: Caffe2's order of ties is not defined."""
    return ((r.distinct(*shape) + np.float32(4.0005)) / np.float32(8.001)).astype(np.float32)


def moved(box: Array, deltas: Array, image_size: Array, edge: int) -> Array:
    """Applies the deltas, and clips to an image of that width and height."""
    size = box[2:] - box[:2] + edge
    centre = box[:2] + size / 2 + deltas[:2] * size
    half = np.exp(np.minimum(deltas[2:], math.log(1000 / 16))) * size / 2
    last = np.tile(np.trunc(image_size) - edge, 2)
    return np.clip(np.concatenate([centre - half, centre + half - edge]), 0, last)


def overlap(a: Array, b: Array, edge: int) -> float:
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + edge, 0).prod()
    return shared / ((a[2:] - a[:2] + edge).prod() + (b[2:] - b[:2] + edge).prod() - shared)


def generate_proposals(
    scores: Array,
    deltas: Array,
    im_info: Array,
    anchors: Array,
    spatial_scale: float = 1 / 16,
    pre_nms_topN: int = 6000,
    post_nms_topN: int = 300,
    nms_thresh: float = 0.7,
    min_size: float = 16,
    legacy_plus_one: int = 1,
    **_: Any,
) -> tuple[Array, Array]:
    rows = []
    for n, (height, width, scale) in enumerate(im_info):
        kept: list[Array] = []
        for flat in np.argsort(-scores[n], None)[: pre_nms_topN or None]:
            a, y, x = np.unravel_index(flat, scores[n].shape)
            anchor = anchors[a] + f32(x, y, x, y) / spatial_scale
            own = deltas[n, 4 * a : 4 * a + 4, y, x]
            box = moved(anchor, own, np.array([width, height]), legacy_plus_one)
            size = box[2:] - box[:2] + legacy_plus_one
            if (size < min_size * scale).any() or (box[:2] + size / 2 >= (width, height)).any():
                continue
            if all(overlap(other[1:5], box, legacy_plus_one) <= nms_thresh for other in kept):
                kept.append(np.array([n, *box, scores[n, a, y, x]]))
        rows += kept[: post_nms_topN or None]
    table = np.array(rows).reshape(-1, 6)
    return table[:, :5], table[:, 5]


@FAMILY.operator("GenerateProposals", generate_proposals, outputs="rois probs", tolerance=PIXELS)
def generate_proposals_cases(r: Draw) -> Iterator[Case]:
    def grid(n: int, std: float = 0.3) -> Arrays:
        height, width = r.shape(2, 3, 4)
        sizes = [[16 * height - r.number(0, 9), 16 * width - 3, 1 + i / 4] for i in range(n)]
        return {
            "scores": random_scores(r, n, 2, height, width),
            "deltas": r.normal(n, 8, height, width, std=std),
            "im_info": np.array(sizes, np.float32).reshape(n, 3),
            "anchors": f32(-14, -3, 29, 18, -4, -12, 19, 27).reshape(2, 4),
        }

    yield Case("defaults", grid(1))
    yield Case("two_images", grid(2), {"nms_thresh": 0.3, "min_size": 14.0})
    yield Case("limits", grid(2), {"pre_nms_topN": 9, "post_nms_topN": 5, "min_size": 0.0})
    yield Case("few_tried", grid(1), {"pre_nms_topN": 7, "nms_thresh": 0.2})
    yield Case("no_limits", grid(1), {"pre_nms_topN": 0, "post_nms_topN": 0, "nms_thresh": 0.4})
    yield Case("finer_cells", grid(1), {"spatial_scale": 0.125, **WITHOUT_EDGE})
    yield Case("ignored_arguments", grid(1), {"correct_transform_coords": 0, "angle_bound_on": 1})
    yield Case("all_too_small", grid(1), {"min_size": 500.0})
    yield Case("empty_batch", grid(0))
    good = grid(1)
    bad = {**good, "anchors": good["anchors"][:1]}
    yield Case("anchor_count", bad, error="not one anchor for each plane of scores")
    bad = {**good, "deltas": good["deltas"][:, :4]}
    yield Case("delta_count", bad, error="not four deltas for each score")
    bad = {**good, "im_info": good["im_info"][:, :2]}
    yield Case("im_info_width", bad, error="im_info lacks the scale")


@FAMILY.operator("GenerateProposalsCPP", generate_proposals, outputs="rois probs", tolerance=PIXELS)
def older_name_cases(r: Draw) -> Iterator[Case]:
    yield next(generate_proposals_cases(r))


def bbox_transform(
    rois: Array,
    deltas: Array,
    im_info: Array,
    weights: Sequence[float] = (1, 1, 1, 1),
    apply_scale: int = 1,
    legacy_plus_one: int = 1,
    **_: Any,
) -> tuple[Array, Array]:
    images = rois[:, 0].astype(int) if rois.shape[1] == 5 else np.zeros(len(rois), int)
    boxes = np.zeros_like(deltas)
    for i, k in np.ndindex(len(rois), deltas.shape[1] // 4):
        height, width, scale = im_info[images[i]]
        own = deltas[i, 4 * k : 4 * k + 4] / f32(*weights)
        size = np.array([width, height]) / scale + 0.5
        box = moved(rois[i, -4:] / scale, own, size, legacy_plus_one)
        boxes[i, 4 * k : 4 * k + 4] = box * scale if apply_scale else box
    return boxes, np.bincount(images, minlength=len(im_info)).astype(deltas.dtype)


@FAMILY.operator("BBoxTransform", bbox_transform, outputs="boxes", tolerance=PIXELS)
def bbox_transform_cases(r: Draw) -> Iterator[Case]:
    def regions(count: int, std: float = 0.4) -> Arrays:
        deltas = r.normal(count, 4 * r.size(1, 3), std=std)
        im_info = f32(r.size(30, 40), r.size(30, 40), 1.25).reshape(1, 3)
        return {"rois": random_boxes(r, count), "deltas": deltas, "im_info": im_info}

    yield Case("one_image", regions(r.size()))
    args: Args = {"weights": [10.0, 8.0, 5.0, 4.0], "correct_transform_coords": 0}
    yield Case("weights", regions(r.size(), std=3), args)
    yield Case("unscaled", regions(r.size()), {"apply_scale": 0, **WITHOUT_EDGE})
    wide = {"rois": f32(600, 600, 601, 602)[None], "im_info": f32(2000, 2000, 1)[None]}
    yield Case("growth_is_bounded", {**regions(1), **wide, "deltas": f32(0, 0, 9, 5)[None]})
    batch = {**regions(5), "im_info": f32(30, 40, 1, 50, 50, 2, 41, 33, 1.5).reshape(3, 3)}
    batch["rois"] = indexed(batch["rois"], [0, 0, 2, 2, 2])
    yield Case("three_images", batch, outputs="boxes splits")
    yield Case("no_regions", regions(0), outputs="boxes splits")
    for name, index in (("image_too_large", 3), ("image_negative", -1)):
        bad = {**batch, "rois": changed(batch["rois"], (4, 0), index)}
        yield Case(name, bad, error="there is no such image", unguarded=index < 0)
    yield Case("delta_count", {**batch, "deltas": r.normal(5, 6)}, error="not four deltas a class")
    yield Case("weight_count", regions(2), {"weights": [1.0, 1.0]}, error="not four weights")


def suppressed(scores: dict[int, float], boxes: Array, args: Args) -> list[tuple[float, int]]:
    """The scores and regions that survive in one class, the best first."""
    kept = []
    while scores:
        best = max(scores, key=scores.__getitem__)
        kept.append((scores.pop(best), best))
        for other in list(scores):
            shared = overlap(boxes[best], boxes[other], args.get("legacy_plus_one", 1))
            is_close = shared > args.get("nms", 0.3)
            if args.get("soft_nms_method") == "gaussian":
                scores[other] *= math.exp(-(shared**2) / args.get("soft_nms_sigma", 0.5))
            elif is_close:
                scores[other] *= 1 - shared if args.get("soft_nms_enabled") else 0
            if scores[other] < args.get("soft_nms_min_score_thres", 0.001):
                del scores[other]
    return kept


def box_with_nms_limit(
    scores: Array, boxes: Array, splits: Array | None = None, **args: Any
) -> tuple[Array, ...]:
    count, classes = scores.shape[:2]
    scores = scores.reshape(count, classes)
    boxes = boxes.reshape(count, boxes.shape[1] // 4, 4)
    ends = np.cumsum([count] if splits is None else splits).astype(int)
    sizes = np.zeros((len(ends), classes), np.int32)
    rows = []
    for n, (begin, end) in enumerate(zip([0, *ends], ends)):
        found = []
        for kind in range(1, classes):
            column = kind - 1 + args.get("input_boxes_include_bg_cls", 1)
            own = boxes[begin:end, 0 if args.get("cls_agnostic_bbox_reg") else column]
            ranked = enumerate(scores[begin:end, column])
            high = {i: score for i, score in ranked if score > args.get("score_thresh", 0.05)}
            found += [(score, kind, i, *own[i]) for score, i in suppressed(high, own, args)]
        best = sorted(found, reverse=True)[: args.get("detections_per_im", 100) or None]
        rows += sorted(best, key=lambda row: row[1])
        sizes[n] = np.bincount([row[1] for row in best], minlength=classes)
    table = np.array(rows).reshape(-1, 7)
    labels = table[:, 1] - 1 + args.get("output_classes_include_bg_cls", 1)
    return table[:, 0], table[:, 3:], labels, sizes.sum(1), table[:, 2].astype(np.int32), sizes


@FAMILY.operator("BoxWithNMSLimit", box_with_nms_limit, outputs="s b classes", tolerance=TIGHT)
def box_with_nms_limit_cases(r: Draw) -> Iterator[Case]:
    def regions(count: int, classes: int, boxed: int | None = None) -> Arrays:
        boxes = random_boxes(r, count, boxed or classes).reshape(count, 4 * (boxed or classes))
        return {"scores": random_scores(r, count, classes), "boxes": boxes}

    everything = "s b classes counts keeps keeps_size"
    soft: Args = {"soft_nms_enabled": 1, "soft_nms_min_score_thres": 0.2}
    yield Case("defaults", regions(9, 3))
    yield Case("thresholds", regions(9, 3), {"score_thresh": 0.4, "nms": 0.1, **WITHOUT_EDGE})
    yield Case("limit", regions(7, 4), {"detections_per_im": 5}, everything)
    yield Case("no_limit", regions(7, 2), {"detections_per_im": 0})
    yield Case("soft_linear", regions(9, 3), {**soft, "detections_per_im": 7})
    args: Args = {**soft, "soft_nms_method": "gaussian", "soft_nms_sigma": 0.2}
    yield Case("soft_gaussian", regions(9, 2), args)
    yield Case("one_box_for_all", regions(6, 3, boxed=1), {"cls_agnostic_bbox_reg": 1})
    args = {"input_boxes_include_bg_cls": 0, "output_classes_include_bg_cls": 0}
    yield Case("without_background", regions(6, 3, boxed=2), args)
    batch = {**regions(9, 3), "splits": f32(4, 0, 5)}
    yield Case("three_images", batch, {"detections_per_im": 3}, everything)
    whole = {**batch, "splits": batch["splits"].astype(np.int32)}
    yield Case("int32_splits", whole, outputs="s b classes counts")
    yield Case("rank4", {name: value[..., None, None] for name, value in regions(5, 2).items()})
    yield Case("nothing_found", regions(4, 2), {"score_thresh": 2.0}, everything)
    yield Case("no_regions", regions(0, 3))
    yield Case("box_count", regions(4, 3, boxed=2), error="not one box for each class")
    yield Case("split_sum", {**batch, "splits": f32(4, 4)}, error="the splits miss a region")
    bad = {**batch, "splits": f32(12, -3)}
    yield Case("negative_split", bad, error="a split is negative", unguarded=True)
    yield Case("unknown_method", regions(2, 2), {"soft_nms_method": "x"}, error="unknown method")


def bin_weights(start: float, length: float, bins: int, samples: int, size: int) -> Array:
    """bins x size: each pixel's share in each bin along one axis."""
    samples = samples if samples > 0 else math.ceil(length / bins)
    at = start + (np.arange(bins * samples) + 0.5) * length / (bins * samples)
    hats = np.maximum(1 - np.abs(np.clip(at, 0, size - 1)[:, None] - np.arange(size)), 0)
    return (hats * ((at >= -1) & (at <= size))[:, None]).reshape(bins, samples, size).mean(1)


def roi_align(
    x: Array,
    rois: Array,
    spatial_scale: float = 1.0,
    pooled_h: int = 1,
    pooled_w: int = 1,
    sampling_ratio: int = -1,
    aligned: int = 0,
    order: str = "NCHW",
) -> Array:
    x = x if order == "NCHW" else channels_first(x)
    y = np.zeros((len(rois), x.shape[1], pooled_h, pooled_w), x.dtype)
    for i, roi in enumerate(rois):
        box = roi[-4:] * spatial_scale - aligned / 2
        size = np.maximum(box[2:] - box[:2], 0 if aligned else 1)
        rows = bin_weights(box[1], size[1], pooled_h, sampling_ratio, x.shape[2])
        columns = bin_weights(box[0], size[0], pooled_w, sampling_ratio, x.shape[3])
        y[i] = rows @ x[int(roi[0]) if len(roi) == 5 else 0] @ columns.T
    return y if order == "NCHW" else channels_last(y)


@FAMILY.operator("RoIAlign", roi_align, wrt="X", tolerance=LOOSE)
def roi_align_cases(r: Draw) -> Iterator[Case]:
    def regions(n: int, c: int, count: int, reach: float = 4, high: int = 5) -> Arrays:
        boxes = indexed(random_boxes(r, count, reach=reach), r.ints(0, n, count).tolist())
        return {"X": r.normal(n, c, *r.shape(2, high - 1, high)), "rois": boxes}

    def last(inputs: Arrays) -> Arrays:
        return {**inputs, "X": channels_last(inputs["X"])}

    bins = {"pooled_h": 2, "pooled_w": 3}
    yield Case("defaults", regions(1, 2, 3))
    yield Case("two_images", regions(2, 2, 4, reach=16), {**bins, "spatial_scale": 0.25})
    yield Case("sampling_ratio", regions(1, 2, 3), {**bins, "sampling_ratio": 2})
    yield Case("aligned", regions(1, 2, 3), {**bins, "aligned": 1})
    yield Case("tiny_regions", regions(1, 2, 3, reach=0.8), bins)
    outside = f32(0, -4.1, -2.3, 3.2, 9.4, 0, -40.3, -33.2, 50.4, 45.1, 0, 7, 7, 9, 9)
    yield Case("outside", {**regions(1, 1, 0), "rois": outside.reshape(3, 5)}, {"pooled_w": 2})
    inputs = regions(1, 2, 3)
    yield Case("four_columns", {**inputs, "rois": inputs["rois"][:, 1:]}, bins, wrt="")
    yield Case("many_channels", regions(1, 33, 2, 2, high=3), {"pooled_h": 2})
    # Caffe2's gradient takes every X for NCHW.
    yield Case("nhwc", last(regions(2, 3, 3)), {**bins, "order": "NHWC"}, wrt="")
    yield Case("nhwc_many_channels", last(regions(1, 35, 2, 2, high=3)), {"order": "NHWC"}, wrt="")
    yield Case("no_regions", regions(1, 2, 0), bins)
    yield Case("three_columns", {**inputs, "rois": r.normal(2, 3)}, error="a box lacks a corner")
    bad = {**inputs, "rois": changed(inputs["rois"], (1, 0), 1)}
    yield Case("image_too_large", bad, error="there is no such image", unguarded=True)


# Caffe2 takes the noise from this blob, which is none of the operator's inputs.
NOISE_BLOB = "__CAFFE2_STYLIZER_NOISE__"
NOISE = Draw(0, NOISE_BLOB).normal(13, std=5)


def preprocess(x: Array, mean: Array, noise_size: int = 0, noise_std: float = 10) -> Array:
    colours = x[..., :3]
    noise = np.resize(NOISE[:noise_size], colours.shape[1:]) if noise_std else 0
    return channels_first(colours - mean + noise)


@FAMILY.operator("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", preprocess, tolerance=PIXELS)
def preprocess_cases(r: Draw) -> Iterator[Case]:
    def picture(n: int, depth: int = 4) -> Arrays:
        x = r.ints(0, 256, n, *r.shape(2), depth, dtype=np.uint8)
        return {"X": x, "mean": r.uniform(90, 130, 3)}

    for size in (1, 2, 13):
        inputs = {**picture(2), NOISE_BLOB: NOISE}
        yield Case(f"noise_of_{size}", inputs, {"noise_size": size}, reads="X mean")
    yield Case("no_noise", picture(1), {"noise_std": 0.0})
    yield Case("empty_batch", picture(0), {"noise_std": 0.0})
    inputs = {**picture(1), NOISE_BLOB: NOISE}
    yield Case("short_noise", inputs, reads="X mean", error="less noise than noise_size")
    yield Case("three_bytes", picture(1, depth=3), error="a pixel is not four bytes")
    yield Case("mean_size", {**picture(1), "mean": r.normal(4)}, error="not three means")


def deprocess(x: Array, mean: Array) -> Array:
    colours = np.clip(channels_last(x) + mean, 0, 255).astype(np.uint8)
    return np.pad(colours, [(0, 0)] * 3 + [(0, 1)], constant_values=255)


@FAMILY.operator("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", deprocess)
def deprocess_cases(r: Draw) -> Iterator[Case]:
    def planes(n: int, c: int = 3, std: float = 50) -> Arrays:
        # The means' last digit keeps every sum away from a whole number.
        mean = r.uniform(90, 130, 3) + np.float32(0.0005)
        return {"X": r.normal(n, c, *r.shape(2), std=std), "mean": mean}

    yield Case("two_images", planes(2))
    yield Case("saturated", planes(1, std=300))
    yield Case("empty_batch", planes(0))
    yield Case("four_planes", planes(1, c=4), error="not three colours")
    yield Case("mean_size", {**planes(1), "mean": r.normal(2)}, error="not three means")
