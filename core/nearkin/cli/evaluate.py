"""The command `nearkin evaluate`, which compares methods offline on held-out data.

`evaluate_live` handles `--live`, and `evaluate_nodes` handles plain graphs.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import evaluate_live, evaluate_nodes, flags, output
from nearkin.cli.comparison_report import ComparisonReport
from nearkin.cli.config import Config
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.settings import RecipeSettings

if TYPE_CHECKING:
    from nearkin.training.recipe import Recipe

_DEFAULT_KS = (10, 20)


@flags.with_option_flags
def evaluate(
    context: typer.Context,
    common: RecipeSettings,
    reading: ReadOptions,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A file, folder, glob or SQL URL.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method", metavar="NAME[:KEY=VALUE,...]", help="One to compare. Repeatable."
        ),
    ] = None,
    settings: flags.Settings = None,
    items: flags.Items = None,
    user_table: flags.Users = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Pairs to test on. A 0/1 label column tests links."),
    ] = None,
    test_share: Annotated[float, typer.Option(help="The share that the split holds out.")] = 0.2,
    replay: Annotated[
        bool, typer.Option("--replay", help="Predict each test step from all that came before it.")
    ] = False,
    ks: Annotated[
        list[int] | None,
        typer.Option("-k", min=1, max=1000, help="Length of the lists. Repeatable; 10 and 20."),
    ] = None,
    labels: flags.Labels = None,
    train_shares: evaluate_nodes.TrainShares = None,
    repeats: evaluate_nodes.Repeats = 5,
    task: evaluate_nodes.Task = None,
    directed: flags.Directed = False,
    transforms: flags.Transforms = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw a .png, .svg or .pdf.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Measure the live version on the events since training.")
    ] = False,
    version: Annotated[
        int | None, typer.Option(min=1, help="With --live: this version, until it was replaced.")
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: flags.ModelName = "default",
    events: flags.EventsUrl = None,
    as_json: flags.Json = False,
    plugins: flags.Plugins = None,
    config: Config = None,
) -> None:
    """Compare methods with popularity, on data that they were not trained on.

    With --labels or --task, DATA is a plain graph, and the baseline is a node's degree.
    With --live there is no DATA: each recorded event is predicted as the server would have.
    """
    evaluate_live.check_flags(context, live=live)
    registry = Registry(plugins or ())
    cutoffs = sorted(set(ks or _DEFAULT_KS))
    if live:
        evaluate_live.evaluate_live(
            store, model, events, registry, cutoffs, common.seed, version=version, as_json=as_json
        )
        return
    if data is None:
        raise InputError("Name the DATA to evaluate on, or give --live.")

    from nearkin.evaluation.comparison_plot import check_chart_path

    flags_for_logs = _flags_for_logs(context, common, transforms, items, user_table, replay)
    if test and flags_for_logs["--split"]:
        raise InputError("--test and --split both say what to test on. Give one of them.")
    if chart is not None:
        check_chart_path(chart)
    nodes = evaluate_nodes.NodeTest(
        task, labels, directed, train_shares, repeats, ks, test, test_share
    )
    nodes.check(flags_for_logs)

    methods = methods or [_default_method(for_nodes=nodes.wanted)]
    recipes = _recipes(methods, settings or [], transforms or [], common, registry)
    if nodes.wanted:
        report = ComparisonReport.of_all_metrics(nodes.run(data, reading, recipes, registry))
    else:
        log_test = _LogTest(items, user_table, test, test_share, cutoffs, replay)
        report = log_test.run(data, reading, common, recipes, registry)
    _show(report, chart, as_json=as_json)


def _flags_for_logs(
    context: typer.Context,
    common: RecipeSettings,
    transforms: list[str] | None,
    items: str | None,
    user_table: str | None,
    replay: bool,
) -> dict[str, object]:
    """The flags that mean nothing on a plain graph, each with a true value if it was given."""

    # A value that comes from a job file is the flag's default, and does not count as typed.
    typed_split = common.split != context.lookup_default("split") and common.split
    return {
        "--tune": common.tune,
        "--split": typed_split,
        "--transform": transforms,
        "--items": items != context.lookup_default("items"),
        "--users": user_table != context.lookup_default("user_table"),
        "--include-seen": common.include_seen,
        "--replay": replay,
    }


def _default_method(*, for_nodes: bool) -> str:
    from nearkin.nodes.embed import DEFAULT_METHOD as DEFAULT_FOR_NODES
    from nearkin.training.recipe import DEFAULT_METHOD

    return DEFAULT_FOR_NODES if for_nodes else DEFAULT_METHOD


def _show(report: ComparisonReport, chart: Path | None, *, as_json: bool) -> None:
    """Print the report, and draw its chart if one was asked for."""

    from nearkin.evaluation.comparison_plot import draw_chart

    if as_json:
        output.print_json(report.as_json())
    else:
        report.print()
    if chart is not None:
        figures = {name: row.figures for name, row in report.comparison.rows.items()}
        draw_chart(figures, report.headline, chart)


@dataclass(frozen=True)
class _LogTest:
    """The flags that describe a test on a log of users and items."""

    items: str | None
    user_table: str | None
    test: str | None
    test_share: float
    ks: list[int]
    replay: bool

    def run(
        self,
        data: str,
        reading: ReadOptions,
        common: RecipeSettings,
        recipes: dict[str, "Recipe"],
        registry: Registry,
    ) -> ComparisonReport:
        """Compare top-k lists, or predict links if the test file labels pairs with 0 and 1."""
        from nearkin.evaluation.protocol import Split, split_log
        from nearkin.reading.load import load, load_items, with_users
        from nearkin.training.compare import compare_links, compare_top_k

        loaded = load(data, reading, registry)
        log = with_users(loaded, self.user_table, reading, registry)
        non_edges = None
        if self.test is None:
            split = split_log(log, common.split, self.test_share, common.seed)
        else:
            test = load(self.test, reading, registry)
            non_edges = test.non_edges
            if self.replay and non_edges is not None:
                raise InputError("--replay tests lists, and this test is of links. Leave one out.")
            split = Split("given", log, test.interactions)
        with output.shown_progress() as progress:
            if non_edges is not None:
                return ComparisonReport.of_links(
                    compare_links(split, non_edges, recipes, registry, progress)
                )
            catalog = None
            if self.items is not None:
                catalog = load_items(self.items, reading, registry, loaded)
            comparison = compare_top_k(
                split, recipes, self.ks, registry, progress, replay=self.replay, catalog=catalog
            )
        return ComparisonReport.of_top_k(comparison, self.ks)


def _recipes(
    methods: list[str],
    settings: list[str],
    transforms: list[str],
    common: RecipeSettings,
    registry: Registry,
) -> dict[str, "Recipe"]:
    """A checked recipe for each `--method`, keyed by the flag's text."""
    from nearkin.training.recipe import PluginChoice, Recipe

    steps = tuple(PluginChoice(*flags.plugin_choice(step)) for step in transforms)
    recipes = {}
    for label in methods:
        name, options = flags.plugin_choice(label)
        method = PluginChoice(name, flags.key_values(settings) | options)
        recipes[label] = replace(Recipe(method, steps, **common.settings()), tune=0)
        recipes[label].check(registry)
    return _tuned(recipes, common.tune, registry)


def _tuned(recipes: dict[str, "Recipe"], tune: int, registry: Registry) -> dict[str, "Recipe"]:
    """Apply `--tune` to the methods that declare search ranges, or to all if none does.

    The other methods are left to tune themselves.
    """
    from nearkin.training.search import ranged_options

    ranged = [label for label in recipes if ranged_options(recipes[label].embedder(registry))]
    tuned = {label: replace(recipes[label], tune=tune) for label in ranged or recipes}
    for recipe in tuned.values():
        recipe.check(registry)
    return recipes | tuned
