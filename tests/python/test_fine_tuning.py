"""opdock.Tuner, and jobs whose layer is a model file."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny_decoder as tiny
from onnx_models import Graph, in_runtime, port
from tiny_decoder import batch, with_places

import opdock

f32 = np.float32
RATE = {"rate": 0.02}
SGD = {"type": "sgd"}


@pytest.fixture
def file():
    onnx.save(tiny.decoder(), "tiny.onnx")
    return "tiny.onnx"


def in_onnx_runtime(path, feeds):
    onnx.checker.check_model(path, full_check=True)
    return in_runtime(onnx.load(path))(feeds)


def weights_of(tuner):
    """By the names of make_weights."""
    tuner.save("peek.opdock")
    weights = opdock.Model("peek.opdock").weights
    names = {f"onnx::MatMul_{ord(name)}": f"{name}.weight" for name in "qkv"}
    return {names.get(name, name): value for name, value in weights.items()}


def train(tuner, steps):
    return [tuner.step(*batch(seed, 3 + seed % 3, 1 + seed % 9)) for seed in steps]


def test_the_weights_are_told_from_masks_and_scales_and_a_copy_is_tied(file):
    tuner = opdock.Tuner(file, schedule=RATE)
    assert tuner.weights == {name: value.shape for name, value in tiny.make_weights().items()}


def test_the_gradients_are_those_of_the_formula_at_any_size(file):
    tuner = opdock.Tuner(file, schedule=RATE, fallback="fail")
    weights = tiny.make_weights()
    random = np.random.default_rng(1)
    for sizes in [(1, 1), (2, 2), (5, 12)]:
        inputs, labels = batch(0, *sizes)
        assert tuner.evaluate(inputs, labels) == pytest.approx(
            tiny.loss(weights, inputs, labels), 1e-5
        )
        for name, gradient in tuner.gradients(inputs, labels).items():
            step = 1e-6 * random.normal(size=gradient.shape)
            above, below = (
                tiny.loss(weights | {name: weights[name] + s}, inputs, labels)
                for s in (step, -step)
            )
            assert (gradient * step).sum() == pytest.approx(
                (above - below) / 2, rel=1e-3, abs=1e-11
            )


@pytest.mark.parametrize("policy", ["linear", "cosine"])
def test_adamw_follows_its_schedule(file, policy):
    schedule = {"rate": 0.01, "steps": 10, "warmup": 0.3, "policy": policy}
    optimizer = {"type": "adamw", "weight_decay": 0.5, "epsilon": 1e-3, "lazy_update": False}
    spared = [{"name": "*.bias", "decay_multiplier": 0}]
    tuner = opdock.Tuner(file, schedule=schedule, optimizer=optimizer, parameters=spared)
    weights = tiny.make_weights()
    m, v = ({name: 0 for name in weights} for _ in range(2))
    for t in range(1, 11):
        done = max(t - 4, 0) / 7
        rate = (
            0.01
            * min(t / 3, 1)
            * (1 - done if policy == "linear" else (1 + np.cos(np.pi * done)) / 2)
        )
        for name, g in tuner.gradients(*batch(t)).items():
            m[name], v[name] = 0.9 * m[name] + 0.1 * g, 0.999 * v[name] + 0.001 * g * g
            step = m[name] / (1 - 0.9**t) / (np.sqrt(v[name] / (1 - 0.999**t)) + 1e-3)
            weights[name] = weights[name] * (1 - rate * 0.5 * name.endswith("weight")) - rate * step
        tuner.step(*batch(t))
    found = weights_of(tuner)
    for name, expected in weights.items():
        np.testing.assert_allclose(found[name], expected, atol=1e-5)


def test_patterns_choose_the_weights_that_change(file):
    tuner = opdock.Tuner(file, schedule=RATE, train=["[qv].*", "onnx::MatMul_1"], freeze="*.bias")
    train(tuner, range(3))
    before, after = opdock.Model(file).weights | tiny.make_weights(), weights_of(tuner)
    changed = {name for name in after if name in before and (before[name] != after[name]).any()}
    assert changed == set(tuner.weights) == {"q.weight", "v.weight", "embed.weight"}
    assert "onnx::MatMul_1" not in after


@pytest.mark.parametrize(
    "settings",
    [{}, {"lora": {"on": ["q.*", "v.*"], "rank": 4}}, {"precision": "bfloat16"}],
    ids=["whole", "lora", "bfloat16"],
)
def test_it_learns_and_its_export_keeps_the_files_signature(file, settings):
    tuner = opdock.Tuner(file, schedule=RATE, **settings)
    inputs, labels = batch(99, 6, 10)
    before = tuner.evaluate(inputs, labels)
    train(tuner, range(120))
    after = tuner.evaluate(inputs, labels)
    assert after < 0.5 * before
    tuner.save("tuned.onnx")
    original, tuned = opdock.Model(file), opdock.Model("tuned.onnx")
    assert (tuned.inputs, tuned.outputs) == (original.inputs, original.outputs)
    assert not any("lora" in name for name in tuned.weights)
    (logits,) = in_onnx_runtime("tuned.onnx", with_places(inputs))
    margin = 0.2 if "precision" in settings else 1e-4
    np.testing.assert_allclose(tuner.predict(inputs)["logits"], logits, atol=margin)
    assert tiny.loss(weights_of(tuner), inputs, labels) == pytest.approx(after, abs=margin)


def test_a_file_of_float16_trains_in_float32_and_keeps_its_dtypes():
    onnx.save(tiny.decoder(np.float16), "half.onnx")
    tuner = opdock.Tuner(
        "half.onnx", schedule=RATE, freeze="k.*", lora={"on": "k.weight"}, train="*"
    )
    losses = train(tuner, range(80))
    assert np.mean(losses[-9:]) < 0.3 * np.mean(losses[:9])
    assert {x.dtype.name for x in weights_of(tuner).values()} == {"float16", "int64"}


def quantized_product(kind):
    """y = relu(x A) W, where only W is quantized; and W as floats."""
    random = np.random.default_rng(0)
    g = Graph()
    x = g.MatMul(g.input(f32, ["n", 8], "x"), g.constant(f32(random.normal(size=(8, 32))), "first"))
    codes = random.integers(0, 16, (32, 6))
    scales = f32(random.uniform(0.01, 0.03, 6))
    if kind == "blocks":
        packed = np.uint8(codes[::2] + 16 * codes[1::2]).T.reshape(6, 1, 16)
        g.op(
            "com.microsoft::MatMulNBits",
            x,
            g.constant(packed, "w"),
            scales,
            K=32,
            N=6,
            block_size=32,
            bits=4,
            outputs=["y"],
        )
    elif kind == "dynamic":
        q, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        sums = g.MatMulInteger(q, g.constant(np.int8(codes - 8), "w"), zero)
        g.Mul(g.Cast(sums, to=1), g.Mul(scale, scales), outputs=["y"])
    else:
        x = g.DequantizeLinear(g.QuantizeLinear(x, f32(0.2), np.int8(0)), f32(0.2), np.int8(0))
        g.MatMul(x, g.DequantizeLinear(g.constant(np.int8(codes - 8), "w"), scales), outputs=["y"])
    onnx.save(g.model(port("y", f32, ["n", 6])), "quantized.onnx")
    return (codes - 8) * scales


@pytest.mark.parametrize("kind", ["blocks", "dynamic", "static"])
def test_gradients_pass_quantized_weights_which_take_adapters(kind):
    matrix = quantized_product(kind)
    random = np.random.default_rng(1)
    x, wanted = f32(random.normal(size=(16, 8))), f32(random.normal(size=(16, 6)))
    tuner = opdock.Tuner("quantized.onnx", schedule=RATE, train="*", lora={"on": "w"})
    assert set(tuner.weights) == {"first", "w.lora_a", "w.lora_b"}
    gradient = tuner.gradients({"x": x}, wanted)["first"]
    errors = tuner.predict({"x": x})["y"] - wanted
    np.testing.assert_allclose(gradient, x.T @ errors @ matrix.T / 16, atol=1e-4)

    x = f32(random.normal(size=(5, 8)))
    adapted = opdock.Tuner("quantized.onnx", schedule=RATE, lora={"on": "w"})
    losses = [adapted.step({"x": x}, wanted[:5]) for _ in range(100)]
    assert losses[-1] < 0.05 * losses[0]
    adapted.save("tuned.onnx")
    assert opdock.Model("tuned.onnx").weights["w"].dtype.itemsize == 1
    np.testing.assert_allclose(
        in_onnx_runtime("tuned.onnx", {"x": x})[0], adapted.predict({"x": x})["y"], atol=0.02
    )


def test_accumulated_steps_make_one_update_of_their_mean(file):
    inputs, labels = batch(0, 6, 5)
    inputs["attention_mask"][:], labels = 1, (inputs["input_ids"] + 3) % tiny.TOKENS
    whole = opdock.Tuner(file, schedule=RATE, optimizer=SGD)
    parted = opdock.Tuner(file, schedule=RATE | {"accumulate": 3}, optimizer=SGD)
    for _ in range(2):
        whole.step(inputs, labels)
        for part in np.split(np.arange(6), 3):
            parted.step({name: x[part] for name, x in inputs.items()}, labels[part])
    for name, expected in weights_of(whole).items():
        np.testing.assert_allclose(weights_of(parted)[name], expected, atol=1e-6)


def test_a_checkpoint_goes_on_bit_for_bit(file):
    layers = [{"type": "Dropout"}, {"type": "FC", "size": tiny.TOKENS}]
    schedule = RATE | {"steps": 6, "policy": "cosine", "warmup": 2, "accumulate": 2}
    settings = {"output": "hidden", "layers": layers, "schedule": schedule}
    first = opdock.Tuner(file, **settings)
    train(first, range(5))
    first.save_checkpoint("five")
    second = opdock.Tuner(file, **settings)
    second.load_checkpoint("five")
    assert second.steps == 5
    assert train(second, range(5, 12)) == train(first, range(5, 12))

    first.save("other.onnx")
    with pytest.raises(opdock.Error, match="cannot resume from five: it is of another model file"):
        opdock.Tuner("other.onnx", schedule=schedule).load_checkpoint("five")


@pytest.mark.parametrize("pool", ["mean", "first", "last"])
def test_a_new_head_on_pooled_tokens(file, pool):
    tuner = opdock.Tuner(
        file, pool=pool, train=False, layers=[{"type": "FC", "size": 3}], schedule=RATE
    )
    inputs, _ = batch(0, 9)
    labels = inputs["input_ids"][:, 0] % 3
    for _ in range(5):
        tuner.step(inputs, labels)
    tuner.save("tuned.onnx")
    inputs, _ = batch(1, 5, 9)
    mask = inputs["attention_mask"]
    z = tiny.logits(tiny.make_weights(), inputs["input_ids"], mask)
    means = (z * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
    pooled = {"mean": means, "first": z[:, 0], "last": z[np.arange(5), mask.sum(1) - 1]}[pool]
    weights = opdock.Model("tuned.onnx").weights
    odds = np.exp(pooled @ weights["fc1_w"].T + weights["fc1_b"])
    for scores in (in_onnx_runtime("tuned.onnx", inputs)[0], tuner.predict(inputs)["scores"]):
        np.testing.assert_allclose(scores, odds / odds.sum(1, keepdims=True), atol=1e-4)


def test_an_operator_without_a_gradient_is_named_only_if_a_trained_weight_needs_it():
    g = Graph()
    x = g.MatMul(g.input(f32, ["n", 2], "x"), g.constant(f32([[1, 2], [3, 4]]), "early"))
    body = g.inner()
    body.input(np.int64, []), body.input(bool, [], "more"), body.input(f32, None, "carried")
    x = g.Loop(
        np.int64(2), np.array(True), x, body=body.graph(body.Identity("more"), body.Tanh("carried"))
    )
    g.MatMul(x, g.constant(f32([[1, 2], [3, 5]]), "late"), outputs=["y"])
    onnx.save(g.model(), "loop.onnx")
    example = {"x": f32([[0.1, 0.2]])}, np.array([0])
    with pytest.raises(opdock.Error, match=r"Loop.*a gradient is needed"):
        opdock.Tuner("loop.onnx", schedule=RATE).step(*example)
    tuner = opdock.Tuner("loop.onnx", schedule=RATE, train="late")
    assert tuner.step(*example) > tuner.step(*example)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "query"}, "'query' matches no weight; the model has 10, such as embed.weight"),
        ({"lora": {"on": "norm.*"}}, "matches no product"),
        ({"output": "hiden"}, "computes no blob 'hiden'.*hidden"),
        ({"train": False}, "nothing to train"),
        ({"layers": [{"type": "FC"}]}, "needs a 'size'"),
        ({"schedule": RATE | {"policy": "linear"}}, "steps"),
        ({"epochs": 2}, "epochs"),
    ],
)
def test_mistaken_settings_are_named(file, settings, message):
    with pytest.raises(opdock.Error, match=message):
        opdock.Tuner(file, **({"schedule": RATE} | settings)).step(*batch(0))


def test_a_mistaken_batch_changes_nothing(file):
    tuner, untouched = (opdock.Tuner(file, schedule=RATE) for _ in range(2))
    inputs, labels = batch(0)
    assert tuner.step(inputs, labels) == untouched.step(inputs, labels)
    mistakes = [
        (inputs | {"input_ids": inputs["input_ids"] + 50}, labels),
        (inputs | {"tokens": labels}, labels),
        ({"input_ids": inputs["input_ids"]}, labels),
        (inputs, labels + 50),
        (inputs, labels[:2]),
        (inputs, labels.T),
        (inputs, labels[:, 0]),
        (inputs, np.full_like(labels, -100)),
    ]
    for mistake in mistakes:
        with pytest.raises(opdock.Error):
            tuner.step(*mistake)
    assert train(tuner, range(2)) == train(untouched, range(2))


def token_job(layers, task="classes", **schedule):
    random = np.random.default_rng(0)
    starts, lengths = random.integers(0, tiny.TOKENS, 200), random.integers(2, 12, 200)
    rows = [(s + 3 * np.arange(n)) % tiny.TOKENS for s, n in zip(starts, lengths, strict=True)]
    lines = [f"{row[0] % 2},{' '.join(map(str, row))}" for row in rows]
    Path("rows.csv").write_text("\n".join(["y,ids", *lines]))
    data = {"format": "csv", "train": "rows.csv", "test": "rows.csv", "task": task}
    data |= {"features": {"ids": {"type": "sequence", "unit": "id"}}}
    data |= {"label": "y"} if task == "classes" else {}
    job = {"data": data, "layers": layers, "loss": {"type": "SoftmaxWithLoss"}}
    return job | {
        "optimizer": {"type": "adamw"},
        "schedule": {"epochs": 6, "batch_size": 16} | RATE | schedule,
    }


def test_a_job_classifies_sequences_with_a_model_file(file):
    layers = [{"type": "Model", "name": "text", "file": file, "output": "hidden", "pool": "mean"}]
    layers += [{"type": "FC"}]
    result = opdock.train(
        token_job(layers, warmup=0.1, policy="linear", epochs=12), output_dir="out"
    )
    assert result["test_accuracy"] > 0.95
    scores = opdock.predict("out", "rows.csv")["scores"]
    rows = [line.split(",")[1] for line in Path("rows.csv").read_text().splitlines()[1:]]
    np.testing.assert_allclose(
        opdock.Model("out").predict({"ids": rows})["scores"], scores, atol=1e-5
    )

    opdock.Model("out").export("out.onnx")
    ids = np.int32([[int(x)] for x in rows[0].split()])
    found = in_onnx_runtime("out.onnx", {"ids": ids, "ids_lengths": np.int32([len(ids)])})
    np.testing.assert_allclose(found[0], scores[:1], atol=1e-5)
    assert opdock.Model("out/tuned_text.opdock").inputs == opdock.Model(file).inputs


def test_a_job_gives_a_model_file_arrays_of_rank_3():
    g = Graph()
    y = g.Conv(g.input(f32, ["batch", 2, 5], "x"), g.constant(f32(np.eye(2)[..., None]), "w"))
    onnx.save(g.model(port(g.Flatten(y), f32, ["batch", 10])), "signals.onnx")
    x = f32(np.random.default_rng(0).normal(size=(64, 2, 5)))
    data = x, np.int32(x[:, 0, 0] > 0)
    job = {"layers": [{"type": "Model", "file": "signals.onnx"}, {"type": "FC"}]}
    job |= {"loss": {"type": "SoftmaxWithLoss"}, "optimizer": {"type": "adam"}}
    job["schedule"] = {"epochs": 20, "batch_size": 16, "rate": 0.05}
    assert opdock.train(job, data, test=data, output_dir="out")["test_accuracy"] > 0.9


def test_a_job_adapts_a_language_model_and_merges_the_adapters(file):
    layers = [{"type": "Model", "file": file, "lora": {"on": "[qkv].weight", "alpha": 16}}]
    result = opdock.train(token_job(layers, "next_token", accumulate=3), output_dir="out")
    assert result["test_accuracy"] > 0.95
    assert result["parameters"] == 6 * 8 * tiny.WIDTH
    for bundle in ("out/model.opdock", "out/tuned_model1.opdock"):
        assert not any("lora_" in name for name in opdock.Model(bundle).weights)
    inputs, labels = batch(0)
    logits = opdock.Model("out/tuned_model1.opdock").predict(with_places(inputs))["logits"]
    assert (logits.argmax(-1) == labels)[labels >= 0].mean() > 0.9
    assert opdock.predict("out", "rows.csv")["log_probability"].mean() > -2


def test_two_layers_share_a_file_and_any_blob_feeds_a_later_one(file):
    layers = [
        {
            "type": "Model",
            "name": "a",
            "file": file,
            "inputs": {"input_ids": "ids"},
            "pool": "last",
        },
        {"type": "Model", "name": "b", "share": "a", "inputs": ["ids"], "pool": "first"},
        {"type": "ReduceMax", "name": "c", "inputs": ["a/hidden"], "axes": [1], "keepdims": 0},
        {"type": "Concat", "inputs": ["a", "b", "c"], "axis": 1},
        {"type": "FC"},
    ]
    Path("job.json").write_text(json.dumps(token_job(layers)))
    result = opdock.train("job.json", output_dir="out")
    assert result["test_accuracy"] > 0.95
    own = sum(weight.size for weight in tiny.make_weights().values())
    assert result["parameters"] == own + 2 * (2 * tiny.TOKENS + tiny.WIDTH + 1)


def small_classifier(last=None, name="small.onnx"):
    random = np.random.default_rng(3)
    g = Graph()
    x = g.input(f32, ["batch", 4], "x")
    width = 1 if last == "Sigmoid" else 3
    y = g.MatMul(x, g.constant(f32(random.normal(size=(4, width))), "out.weight"))
    onnx.save(g.model(port(g.op(last, y) if last else y, f32, ["batch", width])), name)
    return name, {"x": f32(random.normal(size=(6, 4)))}, np.array([0, 1, 1, 0, 1, 0])


@pytest.mark.parametrize("last", ["Softmax", "Sigmoid"])
def test_a_file_that_gives_probabilities_learns_from_its_logits(last):
    file, inputs, labels = small_classifier(last)
    tuner = opdock.Tuner(file, schedule=RATE)
    for _ in range(2):
        loss = tuner.evaluate(inputs, labels)
        (scores,) = tuner.predict(inputs).values()
        if last == "Sigmoid":
            scores = np.hstack([1 - scores, scores])
        assert loss == pytest.approx(-np.log(scores[range(6), labels]).mean(), 1e-5)
        tuner.step(inputs, labels)


def test_nan_neither_reaches_the_weights_nor_replaces_a_checkpoint():
    file, inputs, labels = small_classifier()
    tuner = opdock.Tuner(file, schedule=RATE)
    loss = tuner.evaluate(inputs, labels)
    tuner.save_checkpoint("good")
    with pytest.raises(opdock.Error, match="'x' holds NaN"):
        tuner.step({"x": inputs["x"] * np.nan}, labels)
    assert tuner.evaluate(inputs, labels) == loss
    with pytest.raises(opdock.Error, match="not finite"):
        tuner.step({"x": inputs["x"] * np.inf}, labels)
    with pytest.raises(opdock.Error, match="nothing is saved"):
        tuner.save_checkpoint("good")
    tuner.load_checkpoint("good")
    assert tuner.evaluate(inputs, labels) == loss


def test_steps_that_could_learn_nothing_and_another_alpha_are_refused():
    file, inputs, labels = small_classifier()
    schedule = RATE | {"policy": "linear", "steps": 1}
    tuner = opdock.Tuner(file, schedule=schedule, lora={"on": "*", "alpha": 2})
    tuner.step(inputs, labels)
    with pytest.raises(opdock.Error, match="lowered the rate to 0"):
        tuner.step(inputs, labels)
    tuner.save_checkpoint("kept")
    with pytest.raises(opdock.Error, match="alpha"):
        opdock.Tuner(file, schedule=schedule, lora={"on": "*"}).load_checkpoint("kept")


def test_what_pytorchs_exporter_merges_splits_and_invents_is_undone():
    random = np.random.default_rng(4)
    matrix = f32(random.normal(size=(4, 4)))
    g = Graph()
    first = g.constant(np.ones(4, f32), "first.weight")
    g.nodes.append(onnx.helper.make_node("Identity", [first], ["second.weight"]))
    x = g.input(f32, ["batch", 2, 4], "x")
    x = g.Add(x, g.constant(f32(random.normal(size=(1, 2, 4))), "positions"))
    x = g.MatMul(x, g.constant(matrix.T.copy(), "onnx::MatMul_1"))
    ones, zeros = g.constant(np.ones(2, f32), "val_1"), g.constant(np.zeros(2, f32), "val_2")
    x = g.LayerNormalization(g.InstanceNormalization(x, ones, zeros), first)
    x = g.LayerNormalization(g.MatMul(x, g.constant(matrix, "tied.weight")), "second.weight")
    # An axis that is computed, in a blob that is named as that exporter does.
    g.nodes.append(onnx.helper.make_node("Mod", [g.constant([4]), g.constant([3])], ["/a/axis"]))
    shape = g.Concat(g.Slice(g.Shape(x), [0], "/a/axis"), [-1], axis=0)
    onnx.save(g.model(port(g.Reshape(x, shape), f32, ["batch", 8])), "torch.onnx")
    tuner = opdock.Tuner("torch.onnx", schedule=RATE)
    assert set(tuner.weights) == {"positions", "first.weight", "second.weight", "tied.weight"}
    inputs = {"x": f32(random.normal(size=(3, 2, 4)))}
    tuner.step(inputs, np.array([0, 7, 2]))
    tuner.save("TUNED.ONNX")
    weights = opdock.Model("TUNED.ONNX").weights
    assert (weights["first.weight"] != weights["second.weight"]).any()
    (found,) = in_onnx_runtime("TUNED.ONNX", inputs)
    np.testing.assert_allclose(found, *tuner.predict(inputs).values(), atol=1e-5)
