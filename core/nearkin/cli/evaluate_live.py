"""`nearkin evaluate --live`: measures a stored version on the events recorded since training.

The recorded events are replayed, and each is predicted as a server would have predicted it. So the
figures tell how the version does on real traffic that it was not trained on.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import typer

from nearkin.cli import output
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.data.updates import Updates
    from nearkin.evaluation.live_quality import LiveQuality, Result
    from nearkin.store.store import StoredModel

# The parameters of `evaluate` that need --live, and the others that may go with it.
_ONLY_LIVE = {"store", "model", "events", "version"}
_ALSO_LIVE = {"live", "ks", "seed", "as_json", "plugins", "config"}


def check_flags(context: typer.Context, *, live: bool) -> None:
    """Refuses a flag that was typed and would do nothing."""
    for parameter in context.command.params:
        name = parameter.name or ""
        source = context.get_parameter_source(name)
        if source is None or source.name != "COMMANDLINE":
            continue
        typed = "DATA" if name == "data" else parameter.opts[0]
        if live and name not in _ONLY_LIVE | _ALSO_LIVE:
            raise InputError(f"--live measures a stored version on its events. Leave {typed} out.")
        if not live and name in _ONLY_LIVE:
            raise InputError(
                f"{typed} says which model --live measures. Add that, or leave it out."
            )


def evaluate_live(
    store: str,
    name: str,
    events: str | None,
    registry: Registry,
    ks: Sequence[int],
    seed: int,
    *,
    version: int | None,
    as_json: bool,
) -> None:
    from nearkin.evaluation.live_quality import live_quality
    from nearkin.store.store import Store
    from nearkin.store.with_log import load_current
    from nearkin.threads import limit_threads

    stored = Store(store).model(name)
    version = version or stored.live()
    model = load_current(stored, registry, events, version)
    updates = _until_replaced(model.updates, stored, version)
    # A request's work is too small to share among threads.
    with limit_threads(), output.shown_progress() as progress:
        quality = live_quality(model.trained, updates, ks, seed, progress)
    if as_json:
        facts = {"model": name, "version": version, "verdict": quality.verdict}
        output.print_json(facts | asdict(quality))
        return
    print(f"Version {version} of {name}. Events since its training: {quality.events:,}.")
    if quality.results:
        _print_results(quality, ks)
    print(quality.verdict)


def _until_replaced(updates: "Updates", stored: "StoredModel", version: int | None) -> "Updates":
    """Drop the events that came after the training of this version's successor, if it has one."""
    import numpy as np

    state = stored.state()
    successors = [
        promotion.version for promotion in state.promotions if promotion.replaced == version
    ]
    if version == state.live or not successors or successors[-1] not in state.versions:
        return updates
    if successors[-1] < (version or 0):  # a rollback, to a version that was trained before
        return updates
    last_entry = stored.manifest(successors[-1]).mark.place_in(updates.until.log)
    blocks = []
    for block in updates.events:
        earlier = block.where(np.asarray(block.table["entry"]) <= last_entry)
        if len(earlier.users):
            blocks.append(earlier)
    return replace(updates, events=tuple(blocks))


def _print_results(quality: "LiveQuality", ks: Sequence[int]) -> None:
    names = [f"{name}@{k}" for k in ks for name in ("ndcg", "recall")]

    def row(result: "Result") -> list[str]:
        figures = [f"{100 * result.metrics[name]:.2f}" for name in names]
        intervals = result.intervals[quality.headline], result.lead
        return [result.method, *figures, *map(_interval, intervals)]

    print(f"Steps predicted: {quality.cases:,}. Users: {quality.users:,}. Shares are times 100.\n")
    header = ["method", *names, f"{quality.headline}, 95%", "the model's lead, 95%"]
    output.print_table(header, map(row, quality.results))
    print()


def _interval(ends: tuple[float, float] | None) -> str:
    return " to ".join(f"{100 * end:.2f}" for end in ends or ())
