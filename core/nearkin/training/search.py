"""`train --tune`: searches the ranges that a method's options declare, with Optuna."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nearkin.errors import InputError
from nearkin.options import Option, options_of
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Progress
from nearkin.plugin.validation import Validation
from nearkin.scoring.embedding import Embedding

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_WIDE = 8  # a range whose ends differ by this factor is searched on a log scale


def ranged_options(embedder: Embedder) -> list[Option]:
    return [option for option in options_of(type(embedder)).values() if option.search]


def open_options(embedder: Embedder, given: Collection[str]) -> list[Option]:
    """The options that declare a search range, and that the user has not set."""
    given = {name.replace("-", "_") for name in given}
    values = embedder.settings()
    declared = ranged_options(embedder)
    if not declared:
        raise InputError(
            f"{embedder.name} declares no range to search. Leave out --tune: a method tunes its "
            "unset options itself. In your own method, give `option` a `search=(low, high)`."
        )
    if unset := [o for o in declared if o.name not in given and values[o.name] == o.default]:
        return unset
    raise InputError(f"Every option of {embedder.name} that --tune searches is set. Unset one.")


def search(
    embedder: Embedder,
    options: list[Option],
    trials: int,
    fit: Callable[[Embedder], Embedding],
    validation: Validation,
    seed: int,
    progress: Progress,
) -> tuple[Embedder, Embedding]:
    """The best of `trials` settings, and its embedding. The first trial is `embedder` as given."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=min(trials // 3, 10))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    ranges = {o.name: _distribution(o) for o in options}
    stage = f"searching {embedder.name}"
    best = embedder, fit(embedder)
    best_ndcg = validation(best[1])
    for done in range(1, trials):
        progress(stage, done, trials, best=best_ndcg)
        trial = study.ask(ranges)
        rival = replace(embedder, **trial.params)
        try:
            embedding = fit(rival)
        except InputError as refusal:  # such as more dimensions than this graph has nodes
            progress(f"passing over {trial.params}: {refusal}")
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        ndcg = validation(embedding)
        study.tell(trial, ndcg)
        if ndcg > best_ndcg:
            best = (rival, embedding)
            best_ndcg = ndcg
    return best


def _distribution(option: Option) -> "BaseDistribution":
    from optuna import distributions

    if not option.is_numeric:
        return distributions.CategoricalDistribution(option.search)
    low, high = option.search
    kind: Any = (
        distributions.IntDistribution if option.type is int else distributions.FloatDistribution
    )
    found: BaseDistribution = kind(low, high, log=0 < _WIDE * low <= high)
    return found
