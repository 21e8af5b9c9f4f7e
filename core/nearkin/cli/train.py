"""`nearkin train`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.data.read_options import ReadOptions
from nearkin.manifest import Manifest
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.training.job import Outcome

NOT_PROMOTED = 3


@flags.with_reading_flags
def train(
    data: flags.Data,
    reading: ReadOptions,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of `nearkin methods`.")
    ] = None,
    settings: flags.Settings = None,
    items: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of titles and attributes.")
    ] = None,
    transforms: flags.Transforms = None,
    index: Annotated[
        str | None,
        typer.Option(metavar="NAME[:KEY=VALUE,...]", help="By default, picked by size and recall."),
    ] = None,
    include_seen: flags.IncludeSeen = False,
    force: Annotated[
        bool, typer.Option("--force", help="Promote it whatever its quality.")
    ] = False,
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "cpu",
) -> None:
    """Train a model on a log, and make it the live version."""
    from nearkin.store.store import Store
    from nearkin.training.job import Job, run_job
    from nearkin.training.recipe import DEFAULT_METHOD, Choice, Recipe

    recipe = Recipe(
        method=Choice(method or DEFAULT_METHOD, flags.key_values(settings)),
        transforms=tuple(Choice(*flags.plugin_choice(step)) for step in transforms or ()),
        index=None if index is None else Choice(*flags.plugin_choice(index)),
        include_seen=include_seen,
        seed=seed,
        threads=threads,
        device=device,
    )
    job, registry = Job(data, reading, items, recipe, force), Registry()
    with output.shown_progress() as progress:
        outcome = run_job(job, Store(store).model(model), registry, progress)
    output.note(outcome.data.short())
    output.warn([*registry.embedders.problems, *outcome.manifest.warnings])
    if as_json:
        output.print_json(_as_json(outcome))
    else:
        _report(outcome, model)
    if not outcome.promoted:
        raise typer.Exit(NOT_PROMOTED)


def _as_json(outcome: "Outcome") -> dict[str, object]:
    manifest = asdict(outcome.manifest)
    return {
        "version": outcome.version,
        "promoted": outcome.promoted,
        "reasons": outcome.reasons,
        **manifest,
        "metrics": manifest["metrics"] or {},
    }


def _report(outcome: "Outcome", model: str) -> None:
    _print_quality(outcome.manifest)
    if outcome.promoted:
        print(f"Version {outcome.version} of the model {model} is live.")
    else:
        print(f"Version {outcome.version} of the model {model} is stored, but not live:")
        for reason in outcome.reasons:
            print(f"- {reason}")


def _print_quality(manifest: Manifest) -> None:
    options = ", ".join(f"{k}={v}" for k, v in manifest.options.items() if v is not None)
    print(f"Method: {manifest.method}" + (f" ({options})" if options else ""))
    if (quality := manifest.metrics) is not None:
        held_out = "the latest events" if quality.split == "time" else "a fifth of the pairs"
        print(f"Validated on {held_out}, for {quality.users:,} users (figures times 100):")
        rows = {manifest.method: quality.model, "popularity": quality.popularity}
        output.print_table(
            ["", *quality.model],
            ([name, *(f"{100 * v:.2f}" for v in row.values())] for name, row in rows.items()),
            indent="  ",
        )
