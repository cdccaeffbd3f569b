"""Gradients in float16 and bfloat16 on the emulator, beside the CPU's in float32."""

import ml_dtypes
import numpy as np
import pytest

import opdock

IMAGE = (1, 2, 4, 4)
LAYERS = {
    "Attention@2": ([(1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8)], {}),
    "LayerNorm": ([(3, 8), (8,), (8,)], {"elementwise_affine": 1}),
    "RMSNorm@2": ([(3, 8), (8,)], {}),
    "RotaryEmbedding@2": ([(1, 2, 3, 8), (1, 3, 4), (1, 3, 4)], {}),
    "InstanceNorm": ([IMAGE, (2,), (2,)], {}),
    "ConvTranspose": ([IMAGE, (2, 2, 3, 3)], {}),
    "LRN": ([IMAGE], {"size": 3, "alpha": 0.5, "beta": 0.75}),
    "ResizeNearest": ([IMAGE], {"height_scale": 2.0, "width_scale": 2.0}),
    "PadImage": ([IMAGE], {"pad": 1}),
    "NCHW2NHWC": ([IMAGE], {}),
}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("kind", LAYERS)
def test_the_gradient_of_the_first_input(kind, dtype):
    shapes, attributes = LAYERS[kind]
    random = np.random.default_rng(0)
    feeds = {f"x{i}": random.normal(size=shape).astype(dtype) for i, shape in enumerate(shapes)}
    net = opdock.Net()
    net.add(kind, list(feeds), ["y", "mean", "std"] if kind == "LayerNorm" else "y", **attributes)
    y = opdock.ops[kind](*map(np.float32, feeds.values()), **attributes)
    feeds["dy"] = random.normal(size=(y[0] if kind == "LayerNorm" else y).shape).astype(dtype)
    backward, gradients = net.differentiate([], by=["x0"], output_gradients={"y": "dy"})

    def gradient(values, **options):
        workspace = opdock.Workspace()
        for name, value in values.items():
            workspace[name] = value
        session = opdock.Session(backward, workspace, outputs=[gradients["x0"]], **options)
        return session.run()[gradients["x0"]]

    expected = gradient({name: np.float32(value) for name, value in feeds.items()})
    found = gradient(feeds, device="emulated_cuda:0", fallback="fail")
    assert found.dtype == dtype
    error = 2 * float(ml_dtypes.finfo(dtype).eps) * np.abs(expected).max()
    np.testing.assert_allclose(np.float32(found), expected, rtol=0, atol=error)
