"""The layers and optimizers of opdock.torch, beside PyTorch's own."""

import copy
import io
import os

import pytest

import opdock

torch = pytest.importorskip("torch", minversion="2.8")
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from opdock.torch import (  # noqa: E402
    EmbeddingBag,
    EmbeddingBagCollection,
    cross_entropy,
    optim,
    segment_sum,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse.*invariant")

STEPS = 100
ROWS = 40


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """OpenMP's threads take long to meet while other tests hold the cores."""
    torch.manual_seed(0)
    torch.set_num_threads(1)


def bags(count=6):
    """Indices with repeats, and offsets. Some bags are empty."""
    lengths = torch.randint(5, (count,))
    return torch.randint(ROWS, (int(lengths.sum()),)), lengths.cumsum(0) - lengths


def twin_tables(width=5, **settings):
    theirs = nn.EmbeddingBag(ROWS, width, **settings)
    ours = EmbeddingBag(ROWS, width, **settings)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def dense(tensors):
    return [tensor.to_dense() for tensor in tensors]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "weighted"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"padding_idx": -37}, {"include_last_offset": True}, {"max_norm": 1.0}],
    ids=str,
)
def test_a_table(mode, sparse, settings):
    tables = twin_tables(mode=mode.replace("weighted", "sum"), sparse=sparse, **settings)
    indices, offsets = bags()
    indices[::3] = 3
    if "include_last_offset" in settings:
        offsets = torch.cat([offsets, torch.tensor([len(indices)])])
    for inputs in [(indices, offsets), (indices[:8].view(2, 4).int(), None)]:
        weights = torch.randn(inputs[0].shape, requires_grad=True) if mode == "weighted" else None
        results = [table(*inputs, weights) for table in tables]
        assert_close(*results)
        seed = torch.randn_like(results[0])
        ours, theirs = (
            torch.autograd.grad(y, [table.weight, *[weights] * (mode == "weighted")], seed)
            for y, table in zip(results, tables, strict=True)
        )
        assert ours[0].is_sparse == sparse
        assert_close(dense(ours), dense(theirs))


def test_a_table_starts_as_pytorchs():
    weights = []
    for kind in (EmbeddingBag, nn.EmbeddingBag):
        torch.manual_seed(1)
        weights.append(kind(40_000, 16, padding_idx=1).weight)
    assert torch.equal(*weights)
    frozen = EmbeddingBag.from_pretrained(weights[0].detach())
    assert isinstance(frozen, EmbeddingBag)
    assert torch.equal(frozen(torch.tensor([[7]]))[0], weights[0][7])


IDS, LOGITS, LABELS = torch.tensor([1, 2]), torch.zeros(2, 3), torch.tensor([0, 1])


def parameters(dtype=torch.float32):
    return [nn.Parameter(torch.zeros(2, dtype=dtype))]


REFUSED = {
    "mode 'max'": lambda: EmbeddingBag(3, 2, mode="max"),
    "scale_grad_by_freq": lambda: EmbeddingBag(3, 2, scale_grad_by_freq=True),
    "table must be float32": lambda: EmbeddingBag(3, 2).double()(IDS[None]),
    "need the mode 'sum'": lambda: EmbeddingBag(3, 2)(IDS[None], None, torch.ones(1, 2)),
    "vector of offsets": lambda: EmbeddingBag(3, 2)(IDS),
    "first offset is 1": lambda: EmbeddingBag(3, 2)(IDS, IDS),
    "length -1": lambda: EmbeddingBag(3, 2)(IDS, torch.tensor([0, 2, 1])),
    "index 2 at position 1": lambda: EmbeddingBag(2, 2)(IDS[None]),
    "1 tables, but 2 inputs": lambda: EmbeddingBagCollection([EmbeddingBag(3, 2)])([IDS, IDS]),
    "holds one opdock": lambda: EmbeddingBagCollection([nn.EmbeddingBag(3, 2)])([IDS]),
    "size_average": lambda: cross_entropy(LOGITS, LABELS, size_average=False),
    "not 'max'": lambda: cross_entropy(LOGITS, LABELS, reduction="max"),
    "input must be float32": lambda: cross_entropy(LOGITS.double(), LABELS),
    "does not fit": lambda: cross_entropy(LOGITS, LABELS[None]),
    "label 3": lambda: cross_entropy(LOGITS, LABELS + 2),
    "weight must be 3": lambda: cross_entropy(LOGITS, LABELS, torch.ones(4)),
    "segment id 2": lambda: segment_sum(LOGITS, IDS, 2),
    "cannot be negative": lambda: segment_sum(LOGITS, IDS, -1),
    "amsgrad": lambda: optim.Adam(parameters(), amsgrad=True),
    "foreach": lambda: optim.SGD([{"params": parameters(), "foreach": True}]),
    "differentiable": lambda: optim.Adagrad(parameters(), differentiable=True),
    "not of one group": lambda: optim.SGD([{"params": parameters(), "fused": True}]),
    "parameter must be float32": lambda: optim.AdamW(parameters(torch.float64)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises((NotImplementedError, TypeError, ValueError, opdock.Error), match=message):
        REFUSED[message]()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(5,), (6, 5), (2, 5, 3, 4), (0, 5)], ids=str)
@pytest.mark.parametrize("targets", ["classes", "some ignored", "all ignored", "probabilities"])
def test_cross_entropy(reduction, shape, targets):
    axis = min(len(shape) - 1, 1)
    logits = (10 * torch.randn(shape)).requires_grad_()
    target = torch.randint(5, shape[:axis] + shape[axis + 1 :])
    if targets == "probabilities":
        target = torch.randn(shape).softmax(axis)
    elif targets != "classes":
        target = target.where((target > 2) & (targets == "some ignored"), -100)
    for weight in (None, torch.rand(5)):
        for smoothing in (0.0, 0.2):
            settings = {"weight": weight, "reduction": reduction, "label_smoothing": smoothing}
            ours, theirs = (
                f(logits, target, **settings) for f in (cross_entropy, functional.cross_entropy)
            )
            assert_close(ours, theirs, equal_nan=True)
            if not theirs.isnan().any():
                seed = torch.rand_like(ours)
                assert_close(*(torch.autograd.grad(y, logits, seed) for y in (ours, theirs)))


@pytest.mark.parametrize("count", [None, 9])
def test_segment_sum(count):
    data, ids = torch.randn(20, 2, 3, requires_grad=True), torch.randint(7, (20,))
    ours = segment_sum(data, ids, count)
    theirs = torch.zeros(count or int(ids.max()) + 1, 2, 3).index_add(0, ids, data)
    assert_close(ours, theirs)
    seed = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(y, data, seed) for y in (ours, theirs)))


class Recommender(nn.Module):
    """Three tables, of which the first is read twice, and a sum over each user's bags."""

    def __init__(self, is_ours, sparse):
        super().__init__()
        torch.manual_seed(2)
        self.is_ours, kind = is_ours, EmbeddingBag if is_ours else nn.EmbeddingBag
        tables = [kind(ROWS, n, mode=mode, sparse=sparse) for n, mode in SHAPES]
        self.tables = (EmbeddingBagCollection if is_ours else nn.ModuleList)(tables)
        self.top = nn.Linear(sum(n for n, _ in SHAPES) + SHAPES[0][0], 3)

    def forward(self, step):
        torch.default_generator.manual_seed(step)
        indices, offsets = zip(*(bags() for _ in SHAPES), strict=True)
        users, labels = torch.randint(4, (6,)), torch.randint(3, (4,))
        again = self.tables[0](*bags())
        if self.is_ours:
            rows = torch.cat([self.tables(indices, offsets), again], 1)
            return cross_entropy(self.top(segment_sum(rows, users, 4).tanh()), labels)
        rows = torch.cat([*map(lambda t, *a: t(*a), self.tables, indices, offsets), again], 1)
        sums = torch.zeros(4, rows.shape[1]).index_add(0, users, rows)
        return functional.cross_entropy(self.top(sums.tanh()), labels)


SHAPES = [(4, "sum"), (19, "mean"), (1, "sum")]


def optimizers_for(model, name, settings, fused=False):
    if model.is_ours:
        return [getattr(optim, name)(model.parameters(), fused=fused, **settings)]
    if name == "Adam" and model.tables[0].sparse:
        return [
            torch.optim.SparseAdam(model.tables.parameters(), **settings),
            torch.optim.Adam(model.top.parameters(), **settings),
        ]
    return [getattr(torch.optim, name)(model.parameters(), **settings)]


def train(model, optimizers, steps):
    losses = []
    for step in steps:
        model.zero_grad()
        loss = model(step)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            for group in optimizer.param_groups:
                group["lr"] *= 0.99
        losses.append(loss.detach())
    return torch.stack(losses)


def assert_same_weights(ours, theirs):
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-4)


FOR_ALL = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.02, "momentum": 0.9, "dampening": 0.3}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.01, "initial_accumulator_value": 0.1}),
    ("Adagrad", {"lr": 0.01, "eps": 1e-4, "maximize": True}),
    ("Adam", {"lr": 0.01, "eps": 1e-4}),
]
FOR_DENSE = [
    ("SGD", {"lr": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Adagrad", {"lr": 0.1, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.01}),
]
RUNS = [(kind, *run) for kind in ("dense", "sparse", "fused") for run in FOR_ALL]
RUNS += [("dense", *run) for run in FOR_DENSE]


@pytest.mark.parametrize(("gradients", "name", "settings"), RUNS, ids=str)
def test_training_follows_pytorchs(gradients, name, settings):
    models = [Recommender(is_ours, gradients != "dense") for is_ours in (True, False)]
    losses = [
        train(model, optimizers_for(model, name, settings, gradients == "fused"), range(STEPS))
        for model in models
    ]
    assert_close(*losses, rtol=1e-4, atol=1e-4)
    assert_same_weights(*models)


@pytest.mark.parametrize("first_is_ours", [False, True])
@pytest.mark.parametrize(("name", "settings"), [FOR_ALL[1], FOR_ALL[2], FOR_DENSE[4]], ids=str)
def test_state_passes_to_pytorch_and_back(first_is_ours, name, settings):
    sparse = name == "Adagrad" or (name == "SGD" and not first_is_ours)
    first, second = Recommender(first_is_ours, sparse), Recommender(not first_is_ours, sparse)
    old, new = optimizers_for(first, name, settings, True), optimizers_for(second, name, {}, True)
    train(first, old, range(5))
    file = io.BytesIO()
    torch.save([first.state_dict(), old[0].state_dict()], file)
    for target, state in zip([second, *new], torch.load(io.BytesIO(file.getvalue())), strict=True):
        target.load_state_dict(state)
    assert_close(train(first, old, range(5, 10)), train(second, new, range(5, 10)))
    assert_same_weights(first, second)


def test_a_copy_of_a_model_and_its_optimizer_stays_fused():
    model = Recommender(True, True)
    optimizers = optimizers_for(model, "Adagrad", {}, fused=True)
    twin, twin_optimizers = copy.deepcopy((model, optimizers))
    assert torch.equal(train(model, optimizers, range(3)), train(twin, twin_optimizers, range(3)))
    alone = copy.deepcopy(model)
    for each in (twin, alone):
        each(0).backward()
    assert twin.tables[0].weight.grad._nnz() == 0 < alone.tables[0].weight.grad._nnz()


def accumulating(table, optimizer):
    indices = torch.empty(3, 2, dtype=torch.int64)
    for _ in range(3):
        # PyTorch's gradient points into the indices, so only opdock's may be filled anew.
        indices = indices if isinstance(table, EmbeddingBag) else indices.clone()
        table(indices.random_(ROWS)).square().sum().backward()


def skipping(table, optimizer):
    for clear in (table.zero_grad, optimizer.zero_grad, lambda: optimizer.zero_grad(False)):
        table(*bags()).sum().backward()
        clear()
    table(*bags()).square().sum().backward()


def with_a_penalty(table, optimizer):
    (table(*bags()).square().sum() + table.weight.abs().sum()).backward()


def with_weights_too(table, optimizer):
    indices, offsets = bags()
    weighted = table(indices, offsets, torch.rand(len(indices)))
    (table(indices, offsets) * weighted).sum().backward()


@pytest.mark.parametrize("backward", [accumulating, skipping, with_a_penalty, with_weights_too])
@pytest.mark.parametrize("fused", [False, True])
def test_other_ways_to_a_step(backward, fused):
    ours, theirs = twin_tables(mode="sum", sparse=True)
    for table, optimizer in [
        (ours, optim.Adagrad(ours.parameters(), eps=1e-3, fused=fused)),
        (theirs, torch.optim.Adagrad(theirs.parameters(), eps=1e-3)),
    ]:
        torch.manual_seed(3)
        for _ in range(3):
            optimizer.zero_grad()
            backward(table, optimizer)
            optimizer.step()
    assert_close(ours.weight, theirs.weight)


def test_a_fused_gradient_cannot_be_scaled():
    table = EmbeddingBag(ROWS, 2, sparse=True)
    optimizer = optim.SGD(table.parameters(), fused=True)
    table(*bags()).sum().backward()
    table.weight.grad.mul_(0.5)
    with pytest.raises(RuntimeError, match="cannot be changed in place"):
        optimizer.step()


def test_weight_decay_needs_a_dense_gradient():
    table = EmbeddingBag(ROWS, 2, sparse=True)
    table(*bags()).sum().backward()
    with pytest.raises(NotImplementedError, match="weight_decay"):
        optim.AdamW(table.parameters()).step()


@pytest.mark.parametrize("layout", ["strided", "scalar", "sparse in two axes"])
def test_other_parameters(layout):
    start = torch.randn(()) if layout == "scalar" else torch.randn(3, 4).T
    gradient = torch.randn_like(start).relu() + (layout == "scalar")
    results = []
    for kind in (optim.Adagrad, torch.optim.Adagrad):
        results.append(nn.Parameter(start.clone()))
        optimizer = kind(results[-1:], initial_accumulator_value=1)
        for _ in range(2):
            results[-1].grad = gradient.to_sparse() if "sparse" in layout else gradient
            optimizer.step()
    assert_close(*results)


def test_autograd_knows_of_a_step():
    (weight,) = parameters()
    loss, weight.grad = weight.square().sum(), torch.ones(2)
    optim.SGD([weight]).step()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_operators_run_on_pytorchs_threads_and_survive_a_fork(python):
    program = """
        import os, torch, opdock.torch
        def own_time():
            return sum(int(open(f"/proc/self/task/{t}/schedstat").read().split()[0]) for t in own)
        before = set(os.listdir("/proc/self/task"))
        opdock.configure(threads=2)
        own = set(os.listdir("/proc/self/task")) - before
        torch.set_num_threads(2)
        x, exp = torch.zeros(1 << 20), opdock.torch.wrap("Exp")
        assert exp(x).sum() == len(x)
        while "S" not in open(f"/proc/self/task/{min(own)}/stat").read().split()[2]:
            pass
        start = own_time()
        exp(x)
        print(own_time() == start, flush=True)
        if os.fork() == 0:
            os._exit(int(exp(x).numpy().min() != 1))
        print(os.wait()[1])
    """
    assert python(program).split() == ["True", "0"]
