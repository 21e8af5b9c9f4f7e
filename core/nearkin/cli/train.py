"""The command `nearkin train`: builds a job from the flags and job file, runs it and reports.

The job itself is in `nearkin.jobs.job`. Most of this module puts the new version's manifest into
words: which method was chosen, how it did in validation, and whether it passed the checks (the
gate) and went live.
"""

import shlex
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.cli.experiment import print_shares
from nearkin.data.read_options import ReadOptions
from nearkin.locations import absolute
from nearkin.plugin.registry import Registry
from nearkin.settings import JobSettings, RecipeSettings

if TYPE_CHECKING:
    from nearkin.jobs.job import Outcome
    from nearkin.manifest import Bought, Manifest
    from nearkin.store.store import StoredModel
    from nearkin.training.recipe import Recipe

NOT_PROMOTED = 3  # the exit status when the gate refuses the new version
# What each kind of split holds out for validation, in words.
_HELD_OUT = {"time": "the latest events", "last": "last steps", "random": "a fifth of the pairs"}


@flags.with_option_flags
def train(
    data: flags.Data,
    recipe_settings: RecipeSettings,
    job_settings: JobSettings,
    reading: ReadOptions,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of `nearkin methods`.")
    ] = None,
    settings: flags.Settings = None,
    items: flags.Items = None,
    user_table: flags.Users = None,
    transforms: flags.Transforms = None,
    index: Annotated[
        str | None,
        typer.Option(metavar="NAME[:KEY=VALUE,...]", help="By default, picked by size and recall."),
    ] = None,
    gate: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A threshold of the gate. Repeatable."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Promote it whatever the gate says.")
    ] = False,
    plugins: flags.Plugins = None,
    config: Config = None,
    as_json: flags.Json = False,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
) -> None:
    """Train a model on a log, and make it the live version if it passes the gate."""
    from nearkin.distributed.cluster import joined
    from nearkin.jobs.compile_notice import announcing_compiles
    from nearkin.jobs.job import assist_job, run_job
    from nearkin.jobs.job_file import read_job_file
    from nearkin.jobs.job_spec import Job
    from nearkin.store.store import Store

    registry = Registry(plugins or ())
    from_file = Job(data)
    if config is not None:
        file = read_job_file(config)
        file.check(registry)
        from_file = file.job
    recipe = with_plugin_flags(from_file.recipe, method, settings, transforms, index)
    thresholds = from_file.gate.configure(from_file.gate.settings() | flags.key_values(gate))
    job = Job(data, reading, items, recipe, force, thresholds, events, users=user_table)
    job = job.with_settings(recipe_settings.settings() | job_settings.settings())
    with joined() as ranks:
        job = replace(job, recipe=job.recipe.among(ranks))
        if ranks.rank:  # in a distributed run, only rank 0 stores and reports
            assist_job(job, registry)
            return
        stored = Store(store).model(model)
        with output.shown_progress() as progress, announcing_compiles(progress):
            outcome = run_job(job, stored, registry, progress)
    _print_data_and_warnings(outcome, registry)
    if as_json:
        output.print_json(_as_json(outcome))
    else:
        _report(outcome, stored)
    if not outcome.promoted:
        raise typer.Exit(NOT_PROMOTED)


def with_plugin_flags(
    recipe: "Recipe",
    method: str | None,
    settings: list[str] | None,
    transforms: list[str] | None,
    index: str | None,
) -> "Recipe":
    """`--set` adds to the options of the recipe's method. The other flags replace their part."""
    from nearkin.training.recipe import PluginChoice

    assert isinstance(recipe.method, PluginChoice)
    name, options = recipe.method
    if method is not None and method != name:
        name = method
        options = {}  # the job file's options were for its own method
    steps = tuple(PluginChoice(*flags.plugin_choice(step)) for step in transforms or ())
    return replace(
        recipe,
        method=PluginChoice(name, {**options, **flags.key_values(settings)}),
        transforms=steps or recipe.transforms,
        index=recipe.index if index is None else PluginChoice(*flags.plugin_choice(index)),
    )


def _print_data_and_warnings(outcome: "Outcome", registry: Registry) -> None:
    output.note(outcome.data.short())
    trained = outcome.manifest.data
    if trained.users != outcome.data.users:
        output.note(
            f"Trained on {trained.events:,} events of {trained.users:,} users, "
            "after any recorded events, deletions, merges and transforms."
        )
    output.warn([*registry.embedders.problems, *outcome.manifest.warnings])
    if outcome.promoted:  # otherwise the report gives the objections as its reasons
        output.warn(outcome.manifest.objections)


def _as_json(outcome: "Outcome") -> dict[str, object]:
    manifest = asdict(outcome.manifest)
    return {
        "version": outcome.version,
        "promoted": outcome.promoted,
        "skipped": outcome.skipped,
        "reasons": outcome.reasons,
        **manifest,
        "metrics": manifest["metrics"] or {},
    }


def _report(outcome: "Outcome", stored: "StoredModel") -> None:
    title = f"Version {outcome.version} of the model {stored.name}"
    review = outcome.manifest.review
    store = stored.storage.location
    live = stored.live()
    if outcome.skipped and outcome.promoted and live != outcome.version:
        print(f"The export and settings are version {outcome.version}'s, so nothing was trained.")
        print(f"It is no longer live: version {live} is. To train all the same, give --force.")
    elif outcome.skipped:
        print(f"Nothing has changed since version {outcome.version}, so nothing was trained.")
    else:
        _print_plan(outcome.manifest)
        _print_method(outcome.manifest)
        _print_quality(outcome.manifest)
        _print_reranking(outcome.manifest)
        if review is not None and review.moved is not None:
            print(f"{review.moved:.0%} of users' top 10 differs from version {review.against}'s.")
    if not outcome.promoted:
        print("\n- ".join([f"{title} is stored, but not live:", *outcome.reasons]))
        where = shlex.join(["--store", absolute(store), "--model", stored.name])
        print(f"If all is as it should be, run `nearkin promote {outcome.version} {where}`.")
    elif not outcome.skipped:
        print(f"{title} is live, in {store}.")
    print_shares(stored)


def _print_plan(manifest: "Manifest") -> None:
    """Say whether the live version's hyperparameters (its plan) were reused, or why not."""

    if manifest.follows_plan:
        print(f"Followed the live version's plan, from the search of {manifest.searched}.")
    elif manifest.search_reason:
        print(f"Searched again: {manifest.search_reason}.")


def _print_method(manifest: "Manifest") -> None:
    parts = _parts(manifest)
    method = f"{manifest.method} ({parts})" if parts else manifest.method
    if "ranker_gain" in manifest.figures:
        method += ", with a ranker"
    print(f"Method: {method}")
    if manifest.bought is not None:
        print(_what_it_bought(manifest.bought))
    if mattered := manifest.mattered:
        shares = ", ".join(f"{topic} {share:.0%}" for topic, share in mattered.items())
        print(f"What mattered: {shares}.")
    if recalls := manifest.recalls:
        shares = ", ".join(f"{name} {recall:.0%}" for name, recall in recalls.items())
        print(f"Recall of the retrievers: {shares}.")


def _print_quality(manifest: "Manifest") -> None:
    """Print the model's validation figures in a table, beside those of simple baselines."""
    quality = manifest.metrics
    if quality is None:
        return
    held_out = _HELD_OUT[quality.split]
    if quality.replayed:
        held_out += ", one step at a time"
    print(f"Validated on {held_out}, for {quality.users:,} users (figures times 100):")
    figures_by_name = {manifest.method: quality.model, "popularity": quality.popularity}
    if quality.most_bought:
        figures_by_name["own most bought"] = quality.most_bought.figures
    if quality.clicked_lately:
        figures_by_name["clicked lately"] = quality.clicked_lately.figures
    rows = []
    for name, figures in figures_by_name.items():
        cells = [f"{100 * value:.2f}" for value in figures.values()]
        rows.append([name, *cells])
    output.print_table(["", *quality.model], rows, indent="  ")


def _what_it_bought(bought: "Bought") -> str:
    """A sentence on whether the extra training time that the user allowed improved the model."""
    if bought.richer is None:
        return "The budget bought nothing: no further method suits the data and fits in it."
    figures = (
        f"NDCG@20 is {100 * bought.richer:.2f} with that, and {100 * bought.usual:.2f} without"
    )
    if not bought.kept:
        return f"The budget bought nothing. It tried {' and '.join(bought.tried)}: {figures}."
    return f"The budget bought {' and '.join(bought.kept)}: {figures}."


def _print_reranking(manifest: "Manifest") -> None:
    quality = manifest.reranking
    if quality is None:
        return
    print(f"The reranker learned from {quality.lists:,} lists, {quality.logged:,} of them logged.")
    print(
        f"MRR on the latest {quality.measured:,}, held out: {100 * quality.mrr:.2f}, against "
        f"{100 * quality.callers_mrr:.2f} in the caller's order (± {100 * quality.lead_error:.2f})."
    )


def _parts(manifest: "Manifest") -> str:
    """The methods that the model blends, or else its one method's options, as text."""
    options = manifest.options
    if methods := [name.removesuffix(".share") for name in options if name.endswith(".share")]:
        return ", ".join(methods)
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in options.items()
        if value is not None
    )
