import json
from pathlib import Path

import jsonschema

ROOT = Path(__file__).parents[2]


def validator(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    return jsonschema.Draft202012Validator(schema)


def test_the_example_jobs_fit_their_schema():
    jobs = [json.loads(file.read_text()) for file in ROOT.glob("examples/*.json")]
    assert [validator("job").is_valid(job) for job in jobs] == [True] * 7
    assert not validator("job").is_valid({**jobs[0], "layers": []})


def test_cases_fit_their_schema():
    cases = validator("case")
    lines = (ROOT / "conformance/cases/mxnet/dot.jsonl").read_text().splitlines()
    lines += (ROOT / "conformance/cases/loss/Softmax.jsonl").read_text().splitlines()
    for name in ("Cast", "Loop"):  # with bfloat16, nets and skipped inputs
        lines += (ROOT / f"conformance/cases/onnx/{name}.jsonl").read_text().splitlines()
    assert all(cases.is_valid(json.loads(line)) for line in lines)


def test_a_written_net_fits_its_schema(opdock):
    arguments = 'arg { name: "a" f: inf } arg { name: "b" s: "\\377" } arg { name: "c" n { } }'
    Path("net.pbtxt").write_text(f'op {{ type: "A" input: "x" device_option {{ }} {arguments} }}')
    opdock("convert", "net.pbtxt", "net.json")
    assert validator("net").is_valid(json.loads(Path("net.json").read_text()))
