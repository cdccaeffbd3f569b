"""For gpu_check.py: an LSTM training step in cuDNN, beside the same as a step net."""

from __future__ import annotations

import sys
from pathlib import Path

from compare import agree
from gpu_evidence import Row, objects_in
from gpu_pack import Pack
from lstm_nets import CHECKED, Sizes, write_step

FORMS = {"cuDNN": "LSTM", "step net": "RecurrentNetwork"}
EMULATED_SIZES = Sizes(steps=3, batch=2, features=5, hidden=4)


def time_lstm(pack: Pack) -> Row:
    """Whether both forms give the CPU's results, and their times."""
    sizes = EMULATED_SIZES if pack.args.emulated else Sizes()
    times, faults = {}, []
    for name, form in FORMS.items():
        folder = pack.scratch / form
        model = write_step(folder, form, sizes)
        pack.opdock("run", *model, "--output-dir", folder / "cpu")
        pack.opdock("run", *model, *pack.on_device, "--output-dir", folder / "device")
        for blob in CHECKED:
            if not agree(folder / "device" / f"{blob}.npy", folder / "cpu" / f"{blob}.npy"):
                faults.append(f"{name}: {blob} differs from the CPU's")
        # Fetching a gradient would time its copy to the CPU, so only its sum is fetched.
        model = write_step(folder, form, sizes, fetches_gradients=False)
        times[name] = pack.bench(*model)["median_ms"]
    if pack.has_pytorch:
        peer = Path(__file__).with_name("lstm_peer.py")
        output = pack.call(sys.executable, "-B", peer, pack.device, is_packed=False)
        times["PyTorch"] = objects_in(output, "median_ms")[-1]["median_ms"]
    details = [f"{name} {ms:.4g} ms" for name, ms in times.items()]
    details.append(
        f"the step net takes {times['step net'] / times['cuDNN']:.2f} times cuDNN's time"
    )
    return Row("FAILED" if faults else "passed", ", ".join(faults + details))
