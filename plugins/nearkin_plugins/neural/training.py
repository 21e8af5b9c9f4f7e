"""The training loop of LightGCN, BiGI and SASRec.

It tunes the softmax's temperature in short trials, stops early by validation NDCG, reports
progress, and saves checkpoints from which a killed job resumes. `descent.py` takes the steps.

A "rank" is one process of a distributed training.
"""

import math
import time
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from nearkin import Embedding, InputError, Run, Validation
from nearkin_plugins.neural.descent import Descent
from nearkin_plugins.neural.method import USUAL_EPOCHS, NeuralMethod
from nearkin_plugins.neural.network import Network
from nearkin_plugins.neural.start import COLD, Start, begin
from nearkin_plugins.neural.trainable import Schedule, Trainable

SECONDS_BETWEEN_CHECKPOINTS = 30

# Noisy tastes need a high temperature, and many sharp communities a low one.
_TEMPERATURES = 0.4, 0.27, 0.18, 0.12, 0.08

# A short trial favours a low temperature, which starts faster. A small graph affords a longer one.
_TRIAL_PAIRS = 600_000  # user-item pairs that a trial trains on, over all its epochs
_TRIAL_EPOCHS = (3, 8)  # the fewest and the most

# The epochs after which to validate. The gaps grow, so validation takes ever less of the time.
_CHECKS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 34, 44, 56, 70, 86, 104, 125, 150, 175, 200)
_PATIENCE = 2  # checks in a row without a gain
_LEAST_GAIN = 1.002  # as a factor on the best NDCG
_FEWEST_EPOCHS = 8  # before early stopping: NDCG may dip in the first epochs


def train_on_graph(network: Network, method: NeuralMethod, run: Run) -> Embedding:
    """Train a graph network, warm-started from the live version's weights if they are usable.

    The embedding that is returned carries the weights for the next version's warm start.
    """
    start = begin(network, method.start == "spectral", method.name, run)
    embedding = Training(network, method, run, start).embedding()
    options = {**embedding.options, **network.sized}
    return replace(embedding, options=options, warm=start.for_next_fit(network))


class Training:
    """One fit of one network. Options that are unset are chosen on validation data."""

    def __init__(self, network: Trainable, method: Schedule, run: Run, start: Start = COLD) -> None:
        self._network = network.to(network.device)
        self._method = method
        self._run = run
        self._start = start
        if run.ranks.size > 1:
            for weights in network.state_dict().values():
                weights.copy_(torch.from_numpy(run.ranks.agreed(weights.numpy(force=True))))
        self._seed = run.ranks.agreed(int(run.rng.integers(1 << 62)))

    def embedding(self, most_epochs: int | None = None) -> Embedding:
        """Train to the end, and return the best epoch's embedding with the chosen options.

        `most_epochs` limits the search for the best number of epochs.
        """
        network = self._network
        method = self._method
        descent = self._resumed() or self._fresh()
        epochs = method.epochs or min(USUAL_EPOCHS, most_epochs or USUAL_EPOCHS)
        if method.epochs is None and self._run.validation:
            self._descend(descent, most_epochs or _CHECKS[-1], self._run.validation)
            epochs = descent.record.best_epoch
        else:
            self._descend(descent, self._start.epochs(epochs))
        descent.return_to_best()
        tuned = {"temperature": network.temperature} if network.softmax else {}
        with torch.no_grad():
            return replace(
                network.embedding(),
                options={"epochs": epochs, **tuned},
                figures=descent.record.best_figures | {"epochs_run": descent.record.epoch},
            )

    def epoch(self, descent: Descent) -> dict[str, float]:
        """Take one epoch's steps, and return each metric's mean over the steps and the ranks."""
        descent.record.epoch += 1
        # With a generator for each epoch, a resumed fit draws what an unbroken one would.
        rng = np.random.default_rng([self._seed, descent.record.epoch])
        seen = defaultdict(list)
        ranks = self._run.ranks
        for figures in self._network.epoch(rng):
            sums = ranks.sum(np.array([value.item() for value in figures.values()]))
            for name, total in zip(figures, sums, strict=True):
                seen[name].append(total / ranks.size)
            if not math.isfinite(seen["loss"][-1]):
                raise InputError(
                    f"The loss of {self._method.name} became NaN or infinite in epoch "
                    f"{descent.record.epoch}, so nothing was stored. Lower its learning rates or "
                    "weight decay, as with --set rate=0.01."
                )
            descent.step(figures["loss"])
        return {name: float(np.mean(values)) for name, values in seen.items()}

    def _resumed(self) -> Descent | None:
        """Restore the optimiser and the network from the run's checkpoint, if there is one."""
        arrays = self._run.checkpoint and self._run.checkpoint.load()
        if not arrays:
            return None
        descent = Descent(self._network, self._method.averaging, self._start.pace)
        descent.restore(arrays)
        self._network.temperature = descent.record.temperature
        self._run.progress(f"resuming {self._method.name} after epoch {descent.record.epoch}")
        return descent

    def _fresh(self) -> Descent:
        if self._network.softmax and self._method.temperature is None and self._run.validation:
            self._network.temperature = self._best_temperature(self._run.validation)
        return Descent(self._network, self._method.averaging, self._start.pace)

    def _best_temperature(self, validation: Validation) -> float:
        """Try lower temperatures while validation NDCG rises; if it never does, higher ones."""
        first = self._network.first_trial
        lower = [temperature for temperature in _TEMPERATURES if temperature < first]
        higher = [temperature for temperature in _TEMPERATURES[::-1] if temperature > first]
        best = first
        best_ndcg = self._trial(first, validation)
        for direction in lower, higher:
            for temperature in direction:
                ndcg = self._trial(temperature, validation)
                if ndcg <= best_ndcg:
                    break
                best = temperature
                best_ndcg = ndcg
            if best != first:
                break
        return best

    def _trial(self, temperature: float, validation: Validation) -> float:
        """The NDCG after a few epochs at this temperature. The weights are then put back."""
        network = self._network
        weights = deepcopy(network.state_dict())
        network.temperature = temperature
        descent = Descent(network, self._method.averaging)
        for _ in range(np.clip(_TRIAL_PAIRS // validation.graph.matrix.nnz, *_TRIAL_EPOCHS)):
            self.epoch(descent)
        ndcg = self._ndcg(descent, validation)
        self._run.progress(f"tuning {self._method.name}", temperature=temperature, ndcg=ndcg)
        network.load_state_dict(weights)
        return ndcg

    def _descend(self, descent: Descent, most: int, validation: Validation | None = None) -> None:
        """Train up to epoch `most`, with checkpoints. With `validation`, stop early on NDCG."""
        run = self._run
        record = descent.record
        saved_at = time.monotonic()
        while record.epoch < most and not (
            validation and _stalled(record.best_epoch, record.epoch)
        ):
            figures = self.epoch(descent)
            if validation and (record.epoch in _CHECKS or record.epoch == most):
                figures["ndcg"] = self._ndcg(descent, validation)
                if figures["ndcg"] > _LEAST_GAIN * record.best_figures.get("ndcg", -1):
                    descent.keep_as_best(figures)
            elif record.epoch == most:
                descent.keep_as_best(figures)
            if run.checkpoint and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                run.checkpoint.save(descent.arrays())
                saved_at = time.monotonic()
            run.progress(self._method.name, record.epoch, 0 if validation else most, **figures)

    def _ndcg(self, descent: Descent, validation: Validation) -> float:
        with descent.averaged():
            scores = self._network.scorer()
            return validation.ndcg(lambda users: scores(users).numpy(force=True))


def _stalled(best_epoch: int, epoch: int) -> bool:
    fruitless = sum(best_epoch < check <= epoch for check in _CHECKS)
    return epoch >= _FEWEST_EPOCHS and fruitless >= _PATIENCE
