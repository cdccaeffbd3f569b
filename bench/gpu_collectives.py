"""gpu-check's rows for NCCL, with a rank for each GPU of the machine."""

from __future__ import annotations

from pathlib import Path

from generated_jobs import write_job
from gpu_evidence import ONE_RANK, Failure, Row
from gpu_pack import PACK, Pack

# Of an epoch's loss. The libraries may choose other algorithms for smaller batches.
TOLERANCE = 1e-3


def nccl_plugin(pack: Pack) -> Path:
    """A rehearsal has the same plugin around a double for NCCL, and two emulated GPUs."""
    name = "test-tools/nccl_double.so" if pack.args.emulated else "engines/nccl.so"
    pack.environment.update(OPDOCK_NCCL_DOUBLE=str(pack.scratch), OPDOCK_EMULATOR_DEVICES="2")
    if not (PACK / "lib/opdock" / name).exists():
        raise Failure("the build has no NCCL plugin", "not run")
    return PACK / "lib/opdock" / name


def gpus_of(pack: Pack) -> list[str]:
    devices = pack.opdock_json("devices", "devices", "--plugin", pack.plugin)["devices"]
    return [d["name"] for d in devices if d["name"].startswith(pack.kind) and d["available"]]


def nccl_tests(pack: Pack) -> Row:
    if pack.args.emulated:
        return Row("not run", "it needs a GPU")
    nccl_plugin(pack)
    pack.environment["OPDOCK_TEST_REAL_GPUS"] = "1"
    verdict = "passed" if len(gpus_of(pack)) > 1 else ONE_RANK
    return Row(verdict, pack.doctest("opdock-nccl-tests"))


def nccl_suite(pack: Pack) -> Row:
    """Caffe2's NCCL operators, on one GPU. The plugin's kernels for them belong to no engine."""
    choice = ["--plugin", nccl_plugin(pack), "--device", pack.device, "--filter", "NCCL*"]
    return Row(ONE_RANK, pack.conform(*choice, "--checks", "recorded"))


def nccl_training(pack: Pack) -> Row:
    """Compares the losses on all GPUs with those on the first."""
    plugins = ["--plugin", pack.plugin, "--plugin", nccl_plugin(pack)]
    gpus = gpus_of(pack)
    if len(gpus) < 2:
        return Row("not run", "it needs two GPUs")
    summaries = []
    for example in ("fashion_mlp", "wordnet"):
        folder = pack.scratch / example
        # An odd number, so that the last batch is shared out unevenly.
        job = write_job(example, folder, min(pack.args.examples, 642) | 1, pack.args.emulated)
        train = ["train", job, *plugins, "--fallback", "fail", "--devices"]
        reports = [
            pack.opdock_json("epochs", *train, ",".join(d), "--output-dir", folder / str(len(d)))
            for d in (gpus[:1], gpus)
        ]
        alone, together = (report["epochs"][0]["loss"] for report in reports)
        summaries.append(f"loss {together:.6f} on {len(gpus)} GPUs, {alone:.6f} on one")
        if not abs(together - alone) <= TOLERANCE * alone:
            raise Failure(f"{example}: {summaries[-1]}")
    return Row("passed", "; ".join(summaries))
