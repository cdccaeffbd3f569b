"""Wrapped operators under opcheck, torch.compile, torch.export and the exporters to ONNX."""

import copy

import numpy as np
import onnx
import pytest

import opdock

torch = pytest.importorskip("torch", minversion="2.8")
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols  # noqa: E402

from opdock.torch import EmbeddingBag, cross_entropy, optim, segment_sum, wrap  # noqa: E402


def variable(*shape):
    return torch.randn(shape, requires_grad=True)


def compiled(function, **options):
    return torch.compile(function, **{"backend": "aot_eager", "fullgraph": True, **options})


def assert_same_with_gradients(function, twin, *inputs):
    wanted = [x for x in inputs if x.requires_grad]
    results = [function(*inputs), twin(*inputs)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), wanted) for y in results))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(autouse=True)
def fresh_compiler(plugin):
    torch.manual_seed(0)
    torch.compiler.reset()


CALLS = {
    "Cube": lambda: ([variable(3, 4)], {}),
    "Div": lambda: ([variable(2, 3), variable(3)], {}),
    "Conv": lambda: ([variable(2, 3, 7, 8), variable(4, 3, 3, 3)], {"kernel": 3, "stride": 2}),
    "Concat": lambda: ([[variable(2, 3), variable(4, 3)]], {"axis": 0}),
    "Split": lambda: ([variable(4, 3)], {"axis": 0, "outputs": 2}),
    "Dropout": lambda: ([variable(9)], {"outputs": 2, "seed": 5}),
    "Cast": lambda: ([torch.randn(4)], {"to": "int32"}),
    "Unique": lambda: ([torch.tensor([3, 1, 3])], {}),
    "SparseLengthsSum": lambda: (
        [variable(5, 2), torch.tensor([4, 1, 4]), torch.tensor([1, 2])],
        {},
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    inputs, keywords = CALLS[name]()
    assert set(torch.library.opcheck(wrap(name).op, inputs, keywords).values()) == {"SUCCESS"}


# The operator, its keywords, and the inputs' shapes as traced and as run.
SIZES = [
    ("Add", {}, [(5, 3), (3,)], [(9, 4), (4,)]),
    ("FC", {}, [(5, 2, 6), (7, 12), (7,)], [(3, 4, 5), (2, 20), (2,)]),
    ("Concat", {"axis": 0}, [(5, 3), (5, 3), (4, 3)], [(2, 7), (2, 7), (9, 7)]),
    ("Flatten", {}, [(2, 3, 3, 5)], [(4, 7, 7, 6)]),
    ("Reshape", {"shape": [-1, 4]}, [(6, 10)], [(14, 2)]),
    ("Tile", {"tiles": 3, "axis": 1}, [(2, 5)], [(7, 4)]),
    ("MaxPool", {"kernel": 3, "stride": 2, "pad": 1}, [(2, 3, 9, 12)], [(5, 4, 30, 7)]),
    ("Transpose", {}, [(2, 3, 4)], [(7, 6, 5)]),
]


@pytest.mark.parametrize(("name", "keywords", "traced", "other"), SIZES, ids=[s[0] for s in SIZES])
def test_sizes_are_formulas(name, keywords, traced, other):
    def call(*inputs):
        result = wrap(name)(*inputs, **keywords)
        return result[0] if isinstance(result, tuple) else result

    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            examples = [torch.empty(shape) for shape in traced]
        inputs = [mode.from_tensor(x, static_shapes=False) for x in examples]
        sizes = call(*inputs).shape
    values = {
        symbol.node.expr: size
        for x, shape in zip(inputs, other, strict=True)
        for symbol, size in zip(x.shape, shape, strict=True)
    }
    predicted = [n if isinstance(n, int) else n.node.expr.subs(values) for n in sizes]
    assert predicted == list(call(*map(torch.zeros, other)).shape)


def test_a_size_without_a_formula_is_left_open():
    head = wrap("Head")
    graph = make_fx(lambda x: head(x), tracing_mode="symbolic")(torch.zeros(5))
    (result,) = graph.graph.output_node().all_input_nodes
    assert free_unbacked_symbols(result.meta["val"])
    assert graph(torch.zeros(2000)).shape == (1000,)


def test_a_mistake_is_found_while_tracing():
    with pytest.raises(opdock.Error, match="Add"):
        wrap("Add")(torch.empty(2, 3, device="meta"), torch.empty(4, device="meta"))


def test_one_graph_serves_all_sizes():
    cube, pool, graphs = wrap("Cube"), wrap("MaxPool"), []

    def function(x):
        return cube(pool(x, kernel=2, stride=2)).flatten(1) + 1

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    twin = compiled(function, dynamic=True, backend=backend)
    for shape in [(2, 3, 8, 10), (5, 4, 7, 13)]:
        assert_same_with_gradients(function, twin, variable(*shape))
    assert len(graphs) == 1


def test_a_size_that_depends_on_data():
    cube = wrap("Cube")

    def function(x, ids):
        return cube(segment_sum(x, ids)).sum(0)

    twin = compiled(function)
    for ids in ([0, 2, 2], [6, 1, 0]):
        assert_same_with_gradients(function, twin, variable(3, 2), torch.tensor(ids))


def test_a_compiled_graph_draws_new_numbers():
    dropout, x = wrap("Dropout"), torch.ones(64, requires_grad=True)
    twin = compiled(lambda x: dropout(x, outputs=2)[0])
    first, second = twin(x), twin(x)
    assert not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_lists_as_inputs():
    look_up = wrap("SparseLengthsSum")

    def function(table):
        return look_up(table, [3, 1, 3], [1, 2])

    assert_same_with_gradients(function, compiled(function), variable(4, 2))


class Classifier(torch.nn.Module):
    def __init__(self, **settings):
        super().__init__()
        self.table, self.cube = EmbeddingBag(10, 3, **settings), wrap("Cube")

    def forward(self, ids, labels):
        return cross_entropy(self.cube(self.table(ids)), labels)


def batch(size):
    return torch.randint(10, (size, 4)), torch.randint(3, (size,))


@pytest.mark.parametrize("settings", [{}, {"padding_idx": 2}, {"sparse": True}], ids=str)
def test_the_drop_ins_compile(settings):
    model, inputs = Classifier(**settings), batch(5)
    twin = compiled(model, fullgraph="sparse" not in settings)
    gradients = [torch.autograd.grad(f(*inputs), model.table.weight)[0] for f in (model, twin)]
    assert gradients[1].is_sparse == ("sparse" in settings)
    torch.testing.assert_close(*gradients)


def test_a_fused_optimizer_in_a_compiled_step():
    weights, inputs = [], batch(5)
    for prepare in (lambda f: f, lambda f: compiled(f, fullgraph=False)):
        torch.manual_seed(1)
        model = Classifier(sparse=True)
        optimizer = optim.Adagrad(model.parameters(), fused=True)
        prepare(model)(*inputs).backward()
        prepare(optimizer.step)()
        assert optimizer.state[model.table.weight]["sum"].any()
        weights.append(model.table.weight)
    torch.testing.assert_close(*weights)


def export(model, inputs):
    size = torch.export.Dim("batch")
    return torch.export.export(model, inputs, dynamic_shapes=[{0: size}] * len(inputs))


def test_an_exported_program_is_saved_and_loaded():
    model, inputs = Classifier(), batch(7)
    program = export(model, batch(5))
    assert torch.ops.opdock.tests__Cube.default in [node.target for node in program.graph.nodes]
    torch.export.save(program, "model.pt2")
    torch.testing.assert_close(torch.export.load("model.pt2").module()(*inputs), model(*inputs))


def node_types(path):
    return {(node.domain, node.op_type) for node in onnx.load(path).graph.node}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["module", "program", "tracing"])
def test_onnx_has_the_plugins_node(exporter):
    pytest.importorskip("onnxscript")
    cube, scale, erf, unique = map(wrap, ["Cube", "Scale", "Erf@2", "Unique"])
    model = Module(lambda x: unique((9 * erf(scale(cube(x), scale=0.5))).int().flatten())).eval()
    x, other = torch.randn(3, 2), torch.randn(7, 2)
    source, options = model, {"dynamic_shapes": [{0: torch.export.Dim("batch")}]}
    if exporter == "program":
        source, options = export(model, (x,)), {}
    if exporter == "tracing":
        options = {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(source, (x,), "model.onnx", input_names=["x"], **options)
    onnx.checker.check_model("model.onnx")
    assert {("tests", "Cube"), ("ai.opdock", "Scale")} <= node_types("model.onnx")
    (result,) = opdock.Model("model.onnx").predict(other).values()
    np.testing.assert_array_equal(result, model(other))


def test_equal_parameters_that_the_exporter_has_merged_train_apart():
    pytest.importorskip("onnxscript")
    nn = torch.nn
    torch.manual_seed(0)
    twice, first, tied = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 6)
    tied.weight = first.weight
    layers = [first, nn.LayerNorm(6), twice, nn.Tanh(), copy.deepcopy(twice), nn.LayerNorm(6)]
    net = nn.Sequential(*layers, twice, nn.Tanh(), tied, nn.Flatten()).eval()
    nn.init.zeros_(first.bias)
    x, labels = torch.randn(4, 2, 6), torch.tensor([0, 5, 7, 11])
    torch.onnx.export(net, (x,), "merged.onnx", input_names=["x"])

    tuner = opdock.Tuner("merged.onnx", schedule={"rate": 0.1}, optimizer={"type": "sgd"})
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    assert len(tuner.weights) == len(list(net.parameters()))
    for _ in range(3):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        optimizer.step()
        assert tuner.step({"x": x}, labels) == pytest.approx(loss.item(), rel=1e-5)
