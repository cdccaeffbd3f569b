"""Sessions that keep a model's state, against the same model fed its state by hand."""

import numpy as np
import onnx
import pytest
from onnx_models import Graph, assert_same, in_runtime, port

import opdock

CACHE = {"present.*": "past.*"}
HEADS, GROUP, SIZE = 2, 3, 8
WIDTH = HEADS * GROUP * SIZE


def open_model(model, **options):
    return opdock.Model.from_bytes(model.SerializeToString(), **options)


def cache_ports(prefix, length, dtype):
    return [port(f"{prefix}.{n}", dtype, ["batch", HEADS, length, SIZE]) for n in "kv"]


def decoder(form, dtype=np.float32):
    """One layer with grouped heads, which embeds its tokens."""
    random = np.random.default_rng(0)
    g = Graph(23)
    ids = g.input(np.int64, ["batch", "new"], "ids")
    g.inputs += cache_ports("past", "seen", dtype)
    x = g.Gather(random.standard_normal((100, WIDTH)).astype(dtype), ids)

    def project(heads):
        return g.MatMul(x, (random.standard_normal((WIDTH, heads * SIZE)) / 7).astype(dtype))

    def split(flat, heads):
        return g.Transpose(g.Reshape(flat, [0, 0, heads, SIZE]), perm=[0, 2, 1, 3])

    q, k, v = project(HEADS * GROUP), project(HEADS), project(HEADS)
    outputs = ["y", "present.k", "present.v"]
    if form == "Attention":
        counts = {"q_num_heads": HEADS * GROUP, "kv_num_heads": HEADS}
        g.Attention(q, k, v, None, "past.k", "past.v", outputs=outputs, **counts)
    elif form == "GroupQueryAttention":
        total = g.Add(g.Shape(ids, start=1), g.Shape("past.k", start=2, end=3))
        last = g.Cast(g.Expand(g.Sub(total, [1]), g.Shape(ids, end=1)), to=onnx.TensorProto.INT32)
        total = g.Cast(g.Squeeze(total, [0]), to=onnx.TensorProto.INT32)
        counts = {"num_heads": HEADS * GROUP, "kv_num_heads": HEADS}
        inputs = q, k, v, "past.k", "past.v", last, total
        g.op("com.microsoft::GroupQueryAttention", *inputs, outputs=outputs, **counts)
    else:

        def repeated(name, new):
            whole = g.Concat(f"past.{name}", split(new, HEADS), axis=2, outputs=[f"present.{name}"])
            copies = g.Expand(g.Unsqueeze(whole, [2]), [1, 1, GROUP, 1, 1])
            return g.Reshape(copies, [0, HEADS * GROUP, -1, SIZE])

        keys = g.Transpose(repeated("k", k), perm=[0, 1, 3, 2])
        weights = g.Softmax(g.MatMul(split(q, HEADS * GROUP), keys))
        g.MatMul(weights, repeated("v", v), outputs=["y"])
    return g.model(port("y", dtype), *cache_ports("present", "all", dtype))


def steps(batch, lengths):
    random = np.random.default_rng(1)
    return [{"ids": random.integers(0, 100, (batch, length))} for length in lengths]


def by_hand(model, requests, dtype=np.float32):
    run = in_runtime(model)
    k = v = np.zeros((len(requests[0]["ids"]), HEADS, 0, SIZE), dtype)
    for feeds in requests:
        y, k, v = run(feeds | {"past.k": k, "past.v": v})
        yield y, k, v


@pytest.mark.parametrize("net_type", ["simple", "dag"])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("form", ["spelt out", "Attention", "GroupQueryAttention"])
def test_a_cache_grows_through_several_stores_and_starts_anew(form, batch, net_type):
    model = decoder(form)
    session = open_model(model, net_type=net_type).session(CACHE)
    several = 1 if form == "GroupQueryAttention" and batch > 1 else 9
    for lengths in ([5] + [1] * 150 + [several, 1], [1, 1, 1]):
        requests = steps(batch, lengths)
        for feeds, (y, _, _) in zip(requests, by_hand(model, requests), strict=True):
            results = session.predict(feeds)
            assert list(results) == ["y"]
            assert_same([results["y"]], [y], 1e-5)
        session.reset()


def test_a_cache_of_float16():
    model = decoder("spelt out", np.float16)
    session, requests = open_model(model).session(CACHE), steps(1, [4] + [1] * 80)
    for feeds, (y, _, _) in zip(requests, by_hand(model, requests, np.float16), strict=True):
        assert_same([session.predict(feeds)["y"]], [y], 1e-2)


def test_the_state_can_be_fetched_and_given_to_another_session():
    model, requests = decoder("spelt out"), steps(1, [3, 1, 1, 1])
    opened = open_model(model, outputs=["y", "present.k", "present.v"])
    first, second = opened.session(CACHE), opened.session(CACHE)
    expected = list(by_hand(model, requests))
    kept = [first.predict(feeds) for feeds in requests[:3]]
    for results, wanted in zip(kept, expected[:3], strict=True):
        assert_same(results.values(), wanted, 1e-5)
    given = {"past.k": kept[1]["present.k"], "past.v": kept[1]["present.v"]}
    assert_same(second.predict(requests[2] | given).values(), expected[2], 1e-5)
    assert_same(second.predict(requests[3]).values(), expected[3], 1e-5)


def test_a_run_that_fails_leaves_the_state_as_it_was():
    model, requests = decoder("spelt out"), steps(1, [3, 1, 1, 1])
    model.graph.input.append(port("row", np.int64, [1]))
    model.graph.node.append(onnx.helper.make_node("Gather", ["y", "row"], ["checked"]))
    model.graph.output.append(port("checked"))
    session = open_model(model).session(CACHE)
    for feeds, (y, _, _) in zip(requests, by_hand(decoder("spelt out"), requests), strict=True):
        with pytest.raises(opdock.Error, match="7"):
            session.predict({"ids": 99 - feeds["ids"], "row": [7]})
        assert_same([session.predict(feeds | {"row": [0]})["y"]], [y], 1e-5)


def running_sum(shape):
    g = Graph()
    g.Add(g.input(np.float32, ["batch", 2], "x"), g.input(np.float32, shape, "h"), outputs=["sum"])
    g.Identity("sum", outputs=["next"])
    return open_model(g.model("sum", port("next", np.float32, shape)))


def test_a_recurrent_state_starts_as_zeros_for_the_batch():
    session = running_sum(["batch", 2]).session({"next": "h"})
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    sums = [session.predict(x)["sum"] for _ in range(3)]
    assert_same(sums, [x, 2 * x, 3 * x])
    session.reset()
    assert_same([session.predict(x[:1])["sum"]], [x[:1]])


def test_a_state_of_no_stated_shape_must_be_given_once():
    session, x = running_sum([None, 2]).session({"next": "h"}), np.float32([[1, 2]])
    with pytest.raises(opdock.Error, match="what shape the state 'h' starts with"):
        session.predict(x)
    with pytest.raises(opdock.Error, match="axis 1 is 3, not 2"):
        session.predict({"x": x, "h": np.zeros((1, 3), np.float32)})
    session.predict({"x": x, "h": 10 * x})
    assert_same([session.predict(x)["sum"]], [12 * x])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"past.*": "present.*"}, "no input like 'present"),
        ({"new.*": "past.*"}, "no output 'new.k'"),
        ({"present.k": "past.*"}, r"one '\*' each"),
        ({"present.*": "past.*", "present.v": "past.k"}, "paired twice"),
    ],
)
def test_pairs_that_do_not_fit_are_refused(state, message):
    with pytest.raises(opdock.Error, match=message):
        open_model(decoder("Attention")).session(state)
