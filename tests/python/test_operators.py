import pickle
import pydoc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opdock
from opdock import ops


def floats(*values):
    return np.array(values, np.float32)


def test_softmax_with_loss():
    probabilities, loss = ops.SoftmaxWithLoss(np.log(floats([1, 3])), np.array([1], np.int32))
    assert_allclose(probabilities, [[0.25, 0.75]], 1e-6)
    assert_allclose(loss, -np.log(0.75), 1e-6)
    assert loss.shape == ()


def test_results_outlive_later_calls_and_other_shapes():
    results = [ops.Scale(np.full(n % 3 + 1, n, np.float32), scale=2) for n in range(60)]
    assert [r.tolist() for r in results] == [[2 * n] * (n % 3 + 1) for n in range(60)]


def test_more_attribute_values_than_are_kept():
    assert [ops.Scale(floats(1), scale=n)[0] for n in [*range(50)] * 2] == [*range(50)] * 2


def test_keywords_that_change_between_calls():
    x, axes = np.ones((2, 3), np.float32), [0]
    assert ops.ReduceSum(x, axes=axes).shape == ops.ReduceSum(x, axes=axes).shape == (1, 3)
    axes[0] = 1
    assert ops.ReduceSum(x, axes=axes).shape == (2, 1)
    axes.append(0)
    assert ops.ReduceSum(x, axes=axes).shape == (1, 1)
    assert ops.ReduceSum(x, axes=axes, keepdims=0).shape == ()
    factor = floats(2).reshape(())
    assert ops.Scale(floats(1), scale=factor)[0] == 2
    factor += 1
    assert ops.Scale(floats(1), scale=factor)[0] == 3
    assert [ops.Clip(floats(0), **{bound: 1})[0] for bound in ("min", "max")] == [1, 0]
    assert [ops.Sum(*[floats(1)] * count)[0] for count in (2, 3)] == [2, 3]


def test_a_view_is_not_the_input():
    x = floats(1, 2, 3, 4)
    y, old_shape = ops.Reshape(x, shape=(2, 2), outputs=2)
    x[0] = 9
    assert (y.tolist(), old_shape.tolist()) == ([[1, 2], [3, 4]], [4])


@pytest.mark.parametrize(
    "values", [[1, 2.5], (1, 2.5), floats(1, 2.5), [np.int64(1), np.float32(2.5)], floats([1, 2.5])]
)
def test_list_attributes(values):
    assert ops.GivenTensorFill(shape=[2], values=values).tolist() == [1, 2.5]


def test_dtypes_as_attributes():
    for to in (np.int16, np.dtype("int16"), "int16", 9):
        assert ops.Cast(floats(1), to=to).dtype == np.int16


def test_the_number_of_outputs():
    assert [p.tolist() for p in ops.Split(floats(1, 2, 3), axis=0, outputs=3)] == [[1], [2], [3]]
    assert ops.Sum(floats(1), floats(2), floats(4)) == 7


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: ops.Rleu, AttributeError, "did you mean 'Relu'"),
        (lambda: ops["Rleu"], KeyError, "did you mean 'Relu'"),
        (lambda: ops.Relu(), TypeError, "0 inputs, but takes 1"),
        (lambda: ops.Relu([1.0], outputs=2), TypeError, "2 outputs"),
        (lambda: ops.Split([1.0], outputs=10**12), TypeError, "outputs"),
        (lambda: ops.Relu([1.0], seed=-1), TypeError, "seed"),
        (lambda: ops.Scale([1.0], scael=2), TypeError, "did you mean 'scale'"),
        (lambda: ops.Scale([1.0], scale={}), TypeError, "cannot hold a dict"),
        (lambda: ops.Scale([1.0], scale=[1, "a"]), TypeError, "mixes types"),
        (lambda: ops.Scale([1.0], scale="two"), opdock.Error, "'scale'"),
        (lambda: ops.Scale([1.0], scale=1e300), opdock.Error, "float32"),
        (lambda: ops.Softmax([1.0], axis=2**70), OverflowError, "too"),
        (lambda: ops.FC([[1.0]], [[1.0, 2.0]], [1.0]), opdock.Error, "FC"),
        (lambda: ops.Gather([1.0], [5]), opdock.Error, "5"),
        (lambda: ops.Relu([1.0], device="abacus"), opdock.Error, "'abacus:0' is not available"),
        (lambda: ops.Relu([1.0], engine="STEAM"), opdock.Error, "STEAM"),
        (lambda: ops.ConstantFill(shape=[2**20, 2**20]), MemoryError, "limit"),
    ],
)
def test_mistakes_are_exceptions(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert ops.Relu([-1.0, 1.0]).tolist() == [0, 1]


def test_an_optimizer_leaves_its_inputs_unless_they_are_in_out():
    weight, history = floats(10), floats(16)
    step = (weight, history, floats(3), floats(-1))
    assert_allclose(ops.Adagrad(*step, epsilon=0), [[9.4], [25]])
    assert (weight, history) == (10, 16)
    for expected in (25, 34):
        results = ops.Adagrad(*step, epsilon=0, out=(weight, history))
        assert results[0] is weight and history == expected
    assert_allclose(weight, 9.4 - 3 / 34**0.5, 1e-6)


def test_state_that_must_be_updated_in_place():
    x, mean, variance = floats([1], [3]), floats(0), floats(1)
    arguments = (x, floats(1), floats(0), mean, variance)
    assert ops.SpatialBN(*arguments, momentum=0.5, outputs=5)[1] == 1
    assert mean == 0
    ops.SpatialBN(*arguments, momentum=0.5, outputs=5, out=(None, mean, variance))
    assert (mean, variance) == (1, 1.5)


def test_out():
    first, second = floats(0, 0), floats(0, 0)
    assert ops.Negative(floats(1, 2), out=first) is first
    ops.Negative(floats(3, 4), out=second)
    assert (first.tolist(), second.tolist()) == ([-1, -2], [-3, -4])


def test_out_may_overlap_inputs():
    x = floats(1, 2, 3, 4)
    ops.Add(x[:3], x[:3], out=x[1:])
    assert x.tolist() == [1, 2, 4, 6]
    ops.Mul(x, x, out=x)
    assert x.tolist() == [1, 4, 16, 36]
    square = x.reshape(2, 2)
    assert_array_equal(ops.Transpose(square, out=square), [[1, 16], [4, 36]])


def test_out_must_fit():
    locked = floats(0)
    locked.flags.writeable = False
    for out in (locked, floats(0, 0, 0)[::2], [[0.0]]):
        with pytest.raises(TypeError, match="writable, contiguous"):
            ops.Relu(floats(1), out=out)
    wide, weight = np.zeros(1), floats(1)
    with pytest.raises(ValueError, match=r"float32\[1\], but its array in out is float64\[1\]"):
        ops.Relu(floats(1), out=wide)
    with pytest.raises(ValueError, match="out"):
        ops.Adagrad(weight, [1.0], [1.0], [-1.0], out=(weight, floats(0, 0)))
    assert (wide, weight) == (0, 1)
    same = floats(0)
    with pytest.raises(ValueError, match="overlap"):
        ops.Split(floats(1, 2), axis=0, out=(same, same))


def test_random_operators_repeat_only_with_a_seed():
    def draw(**seed):
        return ops.UniformFill(shape=[8], **seed).tolist()

    assert draw() != draw()
    assert draw(seed=1) == draw(seed=1) != draw(seed=2)


def test_a_third_partys_operator_has_help(plugin):
    assert (plugin.name, plugin.version) == ("third_party", "2.5")
    assert plugin in opdock.plugins() and "tests::Cube" in plugin.operators
    assert "Cube" in dir(ops) and "tests::Cube" in ops
    assert ops["Cube"]([2.0]) == ops.Cube([2.0]) == ops["tests::Cube"]([2.0]) == 8
    text = pydoc.render_doc(ops.Cube)
    assert "The third power — 立方." in text and "Any shape." in text


def test_an_operator_in_a_pickle():
    assert pickle.loads(pickle.dumps(ops.Relu)) is ops.Relu


def test_a_file_that_is_no_plugin(tmp_path):
    (tmp_path / "no.so").write_text("text")
    with pytest.raises(opdock.Error, match="no.so"):
        opdock.load_plugin(tmp_path / "no.so")


def test_another_device():
    if "opencl:0" not in opdock.devices():
        pytest.skip("there is no OpenCL device")
    x = floats(-1, 2)
    assert ops.Relu(x, device="opencl:0").tolist() == [0, 2]
    assert ops.Negative(x, device="opencl:0", out=x).tolist() == [1, -2]


@pytest.mark.parametrize("rows", [2**32 - 1, 2**40])
def test_repeats_are_summed_in_a_table_of_very_many_rows(rows):
    table = opdock.RowSparse(np.zeros((0, 1), np.float32), [], (rows, 1))
    indices = np.tile(np.random.default_rng(0).integers(rows, size=100), 3)
    gradient = ops.SparseLengthsTableGradient(table, indices, [300], [[1.0]])
    assert gradient.indices.tolist() == sorted(indices[:100]) and (gradient.values == 3).all()


def test_the_maximum_of_a_region_keeps_a_nan():
    x = np.float32([[[[1, np.nan], [3, 4]]]])
    pooled = opdock.ops["MaxRoIPool@2"](x, np.float32([[0, 0, 0, 1, 1]]), pooled_shape=[2, 1])
    np.testing.assert_array_equal(pooled.ravel(), [np.nan, 4])
    aligned = opdock.ops["RoIAlign@2"](x, np.float32([[0, 0, 2, 2]]), np.int64([0]), mode="max")
    assert np.isnan(aligned).all()
