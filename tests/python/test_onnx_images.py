"""ImageDecoder, against Pillow, which ONNX's reference evaluator decodes with."""

import io
import struct
import zlib

import numpy as np
import pytest
from onnx_models import Graph, assert_same, in_opdock, in_reference
from PIL import Image

import opdock

each = pytest.mark.parametrize


def picture(mode="RGB", height=21, width=35):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    if mode == "CMYK":
        return Image.frombytes(mode, (width, height), noise.tobytes())
    image = Image.fromarray(noise)
    return (image if mode.endswith("A") else image.convert("RGB")).convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(width, height, rows, depth=8, color_type=2, interlaced=False, more=()):
    """For what Pillow does not write. Each row is stored unfiltered."""
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in [(b"IHDR", header), *more, (b"IDAT", pixels), (b"IEND", b"")]
    )


def decoder(pixel_format=None, engine=in_opdock):
    g = Graph()
    g.ImageDecoder(g.input(np.uint8, ["size"], "file"), pixel_format=pixel_format)
    run = engine(g.model())
    return lambda file: run({"file": np.frombuffer(file, np.uint8)})


FILES = {
    **{f"JPEG {x}": saved(picture(), "JPEG", subsampling=x) for x in ("4:4:4", "4:2:2", "4:2:0")},
    **{f"JPEG {mode}": saved(picture(mode), "JPEG") for mode in ("L", "CMYK")},
    "JPEG progressive": saved(picture(), "JPEG", progressive=True),
    "JPEG of one pixel": saved(picture("RGB", 1, 1), "JPEG"),
    **{f"PNG {mode}": saved(picture(mode), "PNG") for mode in "1 L LA P RGB RGBA".split()},
    "PNG of four colors": saved(picture().quantize(4), "PNG", bits=2),
    "PNG with a clear color": saved(picture("P"), "PNG", transparency=3),
    "WebP": saved(picture(), "WEBP"),
    "WebP lossless": saved(picture(), "WEBP", lossless=True),
    "WebP with alpha": saved(picture("RGBA"), "WEBP"),
}


@each("pixel_format", [None, "RGB", "BGR", "Grayscale"])
@each("name", FILES)
def test_it_gives_the_pixels_that_pillow_gives(name, pixel_format):
    expected = decoder(pixel_format, in_reference)(FILES[name])
    assert_same(decoder(pixel_format)(FILES[name]), expected)


def test_a_png_gives_its_stored_values_whatever_its_depth_gamma_and_order():
    deep = np.random.default_rng(0).integers(0, 2**16, (9, 10, 3)).astype(">u2")
    rgb, decode = (deep >> 8).astype(np.uint8), decoder()
    assert_same(decode(png(10, 9, deep, depth=16)), [rgb])
    assert_same(decode(png(10, 9, deep[..., 0], depth=16, color_type=0)), [rgb[..., [0, 0, 0]]])
    assert_same(decode(png(10, 9, rgb, more=[(b"gAMA", struct.pack(">I", 100000))])), [rgb])
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in deep[y::dy, x::dx]]
    assert_same(decode(png(10, 9, rows, depth=16, interlaced=True)), [rgb])


def test_one_model_takes_images_of_any_size_and_outlives_a_bad_one():
    g = Graph()
    pixels = g.Cast(g.ImageDecoder(g.input(np.uint8, ["size"], "file")), to=1)
    g.ReduceMean(pixels, np.int64([0, 1]), keepdims=0)
    run = in_opdock(g.model())
    for size in [(3, 5), (64, 40), (1, 1)]:
        image = picture("RGB", *size)
        file = np.frombuffer(saved(image, "PNG"), np.uint8)
        assert_same(run({"file": file}), [np.float32(np.asarray(image).mean((0, 1)))], 1e-5)
        with pytest.raises(opdock.Error, match="ImageDecoder.*PNG.*cut short"):
            run({"file": file[:-20]})


@each("name", ["JPEG 4:2:0", "JPEG progressive", "PNG RGB", "WebP", "WebP lossless"])
def test_a_file_that_is_cut_short_is_refused(name, capfd):
    file, decode = FILES[name], decoder()
    for size in [*range(12, len(file) - 2, 7), len(file) - 2]:
        with pytest.raises(opdock.Error, match=f"the {name.split()[0]} file"):
            decode(file[:size])
    assert capfd.readouterr().err == ""


@each("name", ["JPEG 4:2:0", "PNG P", "WebP", "WebP lossless"])
def test_a_damaged_file_gives_an_image_or_an_error(name, capfd):
    rng, decode, refusals = np.random.default_rng(0), decoder(), 0
    for _ in range(100):
        file = bytearray(FILES[name])
        file[rng.integers(12, 200)] ^= 1 << int(rng.integers(8))
        try:
            assert decode(bytes(file))[0].shape[2] == 3
        except opdock.Error as error:
            assert "ImageDecoder" in str(error)
            refusals += 1
    assert refusals > 0 and capfd.readouterr().err == ""


@each(
    "kind, name",
    [*((x, x) for x in ("BMP", "GIF", "TIFF")), ("JPEG2000", "JPEG 2000"), ("PPM", "PNM")],
)
def test_another_format_is_refused_by_name(kind, name):
    with pytest.raises(opdock.Error, match=f"ImageDecoder.*{name} files are not supported"):
        decoder()(saved(picture(), kind))


@each(
    "file, cause",
    [
        (b"", "is empty"),
        (b"some text", "no JPEG, PNG or WebP file"),
        (saved(picture(), "WEBP", save_all=True, append_images=[picture("L")]), "animated"),
    ],
    ids=["nothing", "text", "animation"],
)
def test_what_is_no_image_is_refused(file, cause):
    with pytest.raises(opdock.Error, match=cause):
        decoder()(file)


def test_too_many_pixels_are_refused_from_the_header_alone():
    jpeg, webp = bytearray(FILES["JPEG 4:2:0"]), bytearray(FILES["WebP"])
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 9000, 16000)
    struct.pack_into("<HH", webp, webp.index(b"\x9d\x01\x2a") + 3, 16000, 9000)
    for file in (png(16000, 9000, []), jpeg, webp):
        with pytest.raises(opdock.Error, match="16000 wide and 9000 high.*134217728 pixels"):
            decoder()(bytes(file))


def test_an_unknown_pixel_format_is_refused():
    with pytest.raises(opdock.Error, match="pixel_format.*RGBA"):
        decoder("RGBA")(FILES["PNG RGBA"])
