"""The training loop: early stopping, progress, warm starts and checkpoints."""

import math
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from nearkin import Embedding, InputError, Run, Validation
from nearkin_plugins.neural.descent import Descent
from nearkin_plugins.neural.method import USUAL_EPOCHS, NeuralMethod
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.start import Start, start_cold, start_warm, why_not_warm

SECONDS_BETWEEN_CHECKPOINTS = 30

# Validation comes ever more rarely, so it takes a falling share of the time.
_CHECKS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 34, 44, 56, 70, 86, 104, 125, 150, 175, 200)
_PATIENCE = 2  # checks in a row without a gain
_LEAST_GAIN = 1.002  # as a factor on the best NDCG
_FEWEST_EPOCHS = 8  # the figure may dip while the network leaves its start


def train(network: Network, method: NeuralMethod, run: Run) -> Embedding:
    """Train for `method.epochs`, or, if that is unset, to the best epoch on validation data."""
    start = _start(network.to(network.device), method, run)
    validation = run.validation if method.epochs is None else None
    epochs = method.epochs or USUAL_EPOCHS
    descent = Descent(network, method.averaging)
    _descend(
        network,
        descent,
        _CHECKS[-1] if validation else start.epochs(epochs),
        validation,
        method.name,
        run,
    )
    descent.return_to_best()
    record = descent.record
    with torch.no_grad():
        return replace(
            network.embedding(),
            options={"epochs": record.best_epoch if validation else epochs},
            figures=record.best_figures | {"epochs_run": record.epoch},
            warm=start.for_next_fit(network),
        )


def _start(network: Network, method: NeuralMethod, run: Run) -> Start:
    if run.warm is not None:
        obstacle = why_not_warm(network, run.warm)
        if obstacle is None:
            return start_warm(network, run.warm, run.rng)
        run.progress(f"starting {method.name} cold: {obstacle}")
    return start_cold(network, method.start == "spectral", run.rng)


def _descend(
    network: Network,
    descent: Descent,
    most: int,
    validation: Validation | None,
    name: str,
    run: Run,
) -> None:
    seed, saved_at = int(run.rng.integers(1 << 62)), time.monotonic()
    if run.checkpoint and (arrays := run.checkpoint.load()):
        descent.restore(arrays)
        run.progress(f"resuming {name} after epoch {descent.record.epoch}")
    record = descent.record
    while record.epoch < most and not (validation and _stalled(record.best_epoch, record.epoch)):
        record.epoch += 1
        # With a generator for each epoch, a resumed fit draws what an unbroken one would.
        figures = _epoch(network, descent, np.random.default_rng([seed, record.epoch]), name)
        if validation and record.epoch in _CHECKS:
            figures["ndcg"] = _ndcg(network, descent, validation)
            if figures["ndcg"] > _LEAST_GAIN * record.best_figures.get("ndcg", -1):
                descent.keep_as_best(figures)
        elif record.epoch == most:
            descent.keep_as_best(figures)
        if run.checkpoint and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            run.checkpoint.save(descent.arrays())
            saved_at = time.monotonic()
        run.progress(name, record.epoch, 0 if validation else most, **figures)


def _stalled(best_epoch: int, epoch: int) -> bool:
    fruitless = sum(best_epoch < check <= epoch for check in _CHECKS)
    return epoch >= _FEWEST_EPOCHS and fruitless >= _PATIENCE


def _epoch(
    network: Network, descent: Descent, rng: np.random.Generator, name: str
) -> dict[str, float]:
    """The mean of each figure over the epoch's steps."""
    seen = defaultdict(list)
    for figures in network.epoch(rng):
        for figure, value in figures.items():
            seen[figure].append(value.item())
        if not math.isfinite(seen["loss"][-1]):
            raise InputError(
                f"The loss of {name} became NaN or infinite in epoch {descent.record.epoch}, so "
                "nothing was stored. Lower its learning rates or weight decay, as with "
                "--set rate=0.01."
            )
        descent.step(figures["loss"])
    return {figure: float(np.mean(values)) for figure, values in seen.items()}


def _ndcg(network: Network, descent: Descent, validation: Validation) -> float:
    with descent.averaged():
        scores, items = network.scores(), np.arange(len(network.items))
        return validation.ndcg(lambda users: scores.grid(users, items).numpy(force=True))
