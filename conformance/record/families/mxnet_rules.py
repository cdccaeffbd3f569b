"""MXNet's optimizers: what their cases draw, and their dense updates as formulas."""

from __future__ import annotations

from typing import Any

import numpy as np
from common import Args, Array, Draw, Reference, Tolerance

from .storage import sgd_mom_update, sgd_update

HALF = Tolerance(1e-3, 2e-6)  # a float16 weight may round the other way

# Each optimizer's state, and its own settings as ranges to draw from.
BETAS = {"beta1": (0.5, 0.85), "beta2": (0.9, 0.99), "epsilon": (0.01, 0.1)}
RMS = {"gamma1": (0.5, 0.9), "epsilon": (0.01, 0.1), "clip_weights": (1.0, 2.0)}
OPTIMIZERS: dict[str, tuple[str, dict[str, tuple[float, float]]]] = {
    "sgd_update": ("", {}),
    "sgd_mom_update": ("mom", {"momentum": (0.5, 0.95)}),
    "mp_sgd_update": ("weight32", {}),
    "mp_sgd_mom_update": ("mom weight32", {"momentum": (0.5, 0.95)}),
    "adam_update": ("mean var", BETAS),
    "rmsprop_update": ("n", RMS),
    "rmspropalex_update": ("n g delta", {**RMS, "gamma2": (0.5, 0.85)}),
    "ftrl_update": ("z n", {"lamda1": (0.2, 0.5), "beta": (0.2, 0.8)}),
    "ftml_update": ("d v z", BETAS),
}


def inputs(r: Draw, name: str, *shape: int) -> dict[str, Any]:
    values = {"weight": r.normal(*shape), "grad": r.nonzero(*shape, low=0.2)}
    for key in OPTIMIZERS[name][0].split():
        is_square = key in ("var", "n", "v", "d")
        values[key] = r.uniform(0.8, 2, *shape) if is_square else r.uniform(-0.5, 0.5, *shape)
    if "weight32" in values:
        values["weight"] = values["weight32"].astype(np.float16)
        values["grad"] = values["grad"].astype(np.float16)
    return values


def needed(r: Draw, name: str) -> Args:
    return {"lr": r.number(0.1, 0.5), **({"t": r.size()} if name == "ftml_update" else {})}


def tuned(r: Draw, name: str) -> Args:
    clip = "clip_grad" if name == "ftml_update" else "clip_gradient"
    spans = {"wd": (0.05, 0.3), "rescale_grad": (0.4, 0.9), clip: (0.6, 1.2), **OPTIMIZERS[name][1]}
    return {**needed(r, name), **{key: r.number(*span) for key, span in spans.items()}}


# These take every setting that `tuned` draws, and know no defaults.


def clipped(x: Array, bound: float) -> Array:
    return np.clip(x, -bound, bound)


def decayed(weight: Array, grad: Array, a: Args) -> Array:
    bound = a["clip_grad" if "t" in a else "clip_gradient"]
    return clipped(a["rescale_grad"] * grad + a["wd"] * weight, bound)


def mixed(old: Array, new: Array, kept: float) -> Array:
    return kept * old + (1 - kept) * new


def with_master(update: Reference) -> Reference:
    def reference(_: Array, grad: Array, *state: Array, **a: Any) -> tuple[Array, ...]:
        master = state[-1]
        results = update(master, grad.astype(master.dtype), *state[:-1], **a)
        weight, *rest = results if isinstance(results, tuple) else (results,)
        return (weight.astype(np.float16), *rest, weight)

    return reference


def adam(weight: Array, grad: Array, mean: Array, var: Array, **a: Any) -> tuple[Array, ...]:
    grad = decayed(weight, grad, a)
    mean, var = mixed(mean, grad, a["beta1"]), mixed(var, grad**2, a["beta2"])
    return weight - a["lr"] * mean / (np.sqrt(var) + a["epsilon"]), mean, var


def rms_prop(weight: Array, grad: Array, n: Array, **a: Any) -> tuple[Array, ...]:
    grad = decayed(weight, grad, a)
    n = mixed(n, grad**2, a["gamma1"])
    return clipped(weight - a["lr"] * grad / np.sqrt(n + a["epsilon"]), a["clip_weights"]), n


def centred_rms_prop(
    weight: Array, grad: Array, n: Array, g: Array, delta: Array, **a: Any
) -> tuple[Array, ...]:
    grad = decayed(weight, grad, a)
    n, g = mixed(n, grad**2, a["gamma1"]), mixed(g, grad, a["gamma1"])
    delta = a["gamma2"] * delta - a["lr"] * grad / np.sqrt(n - g**2 + a["epsilon"])
    return clipped(weight + delta, a["clip_weights"]), n, g, delta


def ftrl(weight: Array, grad: Array, z: Array, n: Array, **a: Any) -> tuple[Array, ...]:
    grad = clipped(a["rescale_grad"] * grad, a["clip_gradient"])
    root = np.sqrt(n + grad**2)
    z = z + grad - (root - np.sqrt(n)) * weight / a["lr"]
    return (clipped(z, a["lamda1"]) - z) / ((a["beta"] + root) / a["lr"] + a["wd"]), z, n + grad**2


def ftml(weight: Array, grad: Array, d: Array, v: Array, z: Array, **a: Any) -> tuple[Array, ...]:
    grad = decayed(weight, grad, a)
    v = mixed(v, grad**2, a["beta2"])
    root = np.sqrt(v / (1 - a["beta2"] ** a["t"])) + a["epsilon"]
    new_d = (1 - a["beta1"] ** a["t"]) / a["lr"] * root
    z = mixed(z, grad, a["beta1"]) - (new_d - a["beta1"] * d) * weight
    return -z / new_d, new_d, v, z


FORMULAS: dict[str, Reference] = {
    "sgd_update": sgd_update,
    "sgd_mom_update": sgd_mom_update,
    "mp_sgd_update": with_master(sgd_update),
    "mp_sgd_mom_update": with_master(sgd_mom_update),
    "adam_update": adam,
    "rmsprop_update": rms_prop,
    "rmspropalex_update": centred_rms_prop,
    "ftrl_update": ftrl,
    "ftml_update": ftml,
}
