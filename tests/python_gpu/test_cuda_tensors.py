"""opdock.torch on tensors that lie in the emulator's memory, and say that they are on a GPU."""

import pytest
from test_torch_drop_ins import RUNS, Recommender, assert_same_weights, optimizers_for, torch, train

import opdock
from opdock.torch import wrap

pytestmark = [
    pytest.mark.filterwarnings("error::opdock.OpdockWarning"),
    pytest.mark.filterwarnings("ignore:.*[Ss]parse.*invariant"),
]


@pytest.mark.parametrize(("gradients", "name", "settings"), RUNS, ids=str)
def test_training_follows_pytorchs(as_cuda_tensors, gradients, name, settings):
    ours, theirs = (Recommender(is_ours, gradients != "dense") for is_ours in (True, False))
    expected = train(theirs, optimizers_for(theirs, name, settings), range(5))
    with as_cuda_tensors():
        losses = train(ours, optimizers_for(ours, name, settings, gradients == "fused"), range(5))
    torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-4)
    assert_same_weights(ours, theirs)


def test_a_wrapped_operator_and_its_gradient(as_cuda_tensors):
    x = torch.randn(3, 5, dtype=torch.float32, requires_grad=True)
    with as_cuda_tensors():
        y = wrap("Tanh")(x.T)
        (slopes,) = torch.autograd.grad(y.sum(), x)
    torch.testing.assert_close((y, slopes), (x.T.tanh(), 1 - x.tanh() ** 2))


def test_slices_that_are_not_aligned_and_bfloat16(as_cuda_tensors):
    x = torch.tensor([-1, -2, 3, -4], dtype=torch.bfloat16)
    with as_cuda_tensors():
        opdock.ops.Relu(x[1:3], out=x[1:3])
        assert torch.from_dlpack(opdock.ops.Negative(x[1:])).tolist() == [0, -3, 4]
        with pytest.raises(TypeError, match="contiguous"):
            opdock.ops.Relu(x[:2], out=x[::2])
    assert x.tolist() == [-1, 0, 3, -4]
