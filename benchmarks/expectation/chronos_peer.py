"""Chronos-2 as a peer. It needs `pip install chronos-forecasting`, unless its forecasts are kept.

A city is one multivariate series of its last 2,016 slots, and the forecast is the model's median.
"""

import hashlib
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MODEL = "amazon/chronos-2"
CONTEXT = 2016
QUANTILES = [0.05, 0.5, 0.95]


@cache
def load_pipeline():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    # This hands matrix products to oneDNN, so that the peer is timed at its quickest.
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    return Chronos2Pipeline.from_pretrained(MODEL, device_map="cpu")


def forecast(counts: np.ndarray, ahead: int, kept: Path | None):
    """Give regions x the last `ahead` slots x `QUANTILES`, and the CPU seconds that they took.

    It gives None if the forecast is not in the folder `kept` and the package is not installed.
    """
    series = counts.transpose(0, 2, 1).reshape(len(counts), -1)
    context = np.ascontiguousarray(series[:, :-ahead][:, -CONTEXT:], dtype=np.float32)
    key = hashlib.sha256(np.nan_to_num(context, nan=-1).tobytes()).hexdigest()[:16]
    path = kept and kept / f"{key}-{ahead}.npz"
    if path and path.exists():
        with np.load(path) as stored:
            return stored["quantiles"].clip(0), float(stored["seconds"])
    if not find_spec("chronos"):
        return None
    pipeline, began = load_pipeline(), time.process_time()
    found, _ = pipeline.predict_quantiles([context], ahead, quantile_levels=QUANTILES)
    quantiles, seconds = found[0].numpy(), time.process_time() - began
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, quantiles=quantiles, seconds=seconds)
    return quantiles.clip(0), seconds
