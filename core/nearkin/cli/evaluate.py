"""The command `nearkin evaluate`, which compares methods offline on held-out data.

`evaluate_live` handles `--live`, and `evaluate_nodes` handles plain graphs.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli import evaluate_live, evaluate_nodes, flags, output
from nearkin.cli.config import Config
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.settings import RecipeSettings

if TYPE_CHECKING:
    from nearkin.training.compare import MethodComparison, Row
    from nearkin.training.recipe import Recipe

_AT_K = ("precision", "recall", "f1", "ndcg", "map", "mrr", "hit_rate", "coverage", "popularity")
_COUNTED = {"non_edges": "non-edges", "new_items": "new items"}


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
    ks_given = ks
    ks = sorted(set(ks or (10, 20)))
    if live:
        evaluate_live.evaluate_live(
            store, model, events, registry, ks, common.seed, version=version, as_json=as_json
        )
        return
    if data is None:
        raise InputError("Name the DATA to evaluate on, or give --live.")

    from nearkin.evaluation.comparison_plot import check_chart_path, draw_chart
    from nearkin.evaluation.protocol import Split, split_log
    from nearkin.nodes.embed import DEFAULT_METHOD as DEFAULT_FOR_NODES
    from nearkin.reading.load import load, load_items, with_users
    from nearkin.training.compare import compare_links, compare_top_k
    from nearkin.training.recipe import DEFAULT_METHOD

    typed_split = common.split != context.lookup_default("split") and common.split
    if test and typed_split:
        raise InputError("--test and --split both say what to test on. Give one of them.")
    if chart is not None:
        check_chart_path(chart)
    nodes = evaluate_nodes.NodeTest(
        task, labels, directed, train_shares, repeats, ks_given, test, test_share
    )
    for_lists = {"--tune": common.tune, "--split": typed_split, "--transform": transforms}
    for_lists["--items"] = items != context.lookup_default("items")
    for_lists["--users"] = user_table != context.lookup_default("user_table")
    nodes.check(for_lists | {"--include-seen": common.include_seen, "--replay": replay})
    methods = methods or [DEFAULT_FOR_NODES if nodes.wanted else DEFAULT_METHOD]
    recipes = _recipes(methods, settings or [], transforms or [], common, registry)
    if nodes.wanted:
        comparison = nodes.run(data, reading, recipes, registry)
        headline = list(next(iter(comparison.rows.values())).figures.metrics)
        tables = [headline]
    else:
        loaded = load(data, reading, registry)
        log = with_users(loaded, user_table, reading, registry)
        given = None if test is None else load(test, reading, registry)
        if replay and given and given.non_edges is not None:
            raise InputError("--replay tests lists, and this test is of links. Leave one out.")
        parts = (
            Split("given", log, given.interactions)
            if given
            else split_log(log, common.split, test_share, common.seed)
        )
        with output.shown_progress() as progress:
            if given and given.non_edges is not None:
                comparison = compare_links(parts, given.non_edges, recipes, registry, progress)
                headline = ["auc_roc", "auc_pr"]
                tables = [headline]
            else:
                catalog = None if items is None else load_items(items, reading, registry, loaded)
                comparison = compare_top_k(
                    parts, recipes, ks, registry, progress, replay=replay, catalog=catalog
                )
                tables = [[f"{name}@{k}" for name in _AT_K] for k in ks]
                headline = [f"ndcg@{ks[-1]}", f"recall@{ks[-1]}", f"f1@{ks[0]}"]
    if as_json:
        output.print_json(_as_json(comparison))
    else:
        _print(comparison, tables, headline[0])
    if chart is not None:
        draw_chart({name: row.figures for name, row in comparison.rows.items()}, headline, chart)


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


def _as_json(comparison: "MethodComparison") -> dict[str, object]:
    results = [
        {"method": name, **asdict(row.figures), **asdict(row.usage), "options": row.options}
        | ({"new_items": asdict(row.new_items)} if row.new_items else {})
        for name, row in comparison.rows.items()
    ]
    return {
        "task": comparison.task,
        "split": comparison.split,
        **comparison.counts,
        "results": results,
    }


def _print(comparison: "MethodComparison", tables: list[list[str]], main: str) -> None:
    rows = comparison.rows
    *some, last = (f"{n:,} {_COUNTED.get(what, what)}" for what, n in comparison.counts.items())
    counts = " and ".join(filter(None, [", ".join(some), last]))
    print(
        f"{comparison.task.capitalize()}, {comparison.split} split: {counts}. Shares are times 100."
    )
    for names in tables:
        print()
        output.print_table(
            ["method", *names],
            (
                [method, *(_formatted(n, row.figures.metrics[n]) for n in names)]
                for method, row in rows.items()
            ),
        )
    new = {method: row.new_items for method, row in rows.items() if row.new_items}
    if new:
        names = [n for names in tables for n in names if n.startswith(("recall", "ndcg"))]
        print("\nNew items, ranked among themselves:")
        output.print_table(
            ["method", *names],
            (
                [method, *(_formatted(n, own.metrics[n]) for n in names)]
                for method, own in new.items()
            ),
        )
    first = next(iter(rows.values())).figures
    print()
    output.print_table(
        [
            "method",
            *([f"{main}, 95%"] if main in first.intervals else []),
            *(f"users of {group} items" for group in first.by_activity),
            "CPU s",
            "peak MiB",
        ],
        ([method, *_details(row, main)] for method, row in rows.items()),
    )


def _details(row: "Row", main: str) -> list[str]:
    usage = row.usage
    groups = row.figures.by_activity.values()
    interval = row.figures.intervals.get(main)
    return [
        *([" to ".join(_formatted(main, end) for end in interval)] if interval else []),
        *(_formatted(main, group[main]) for group in groups),
        *(
            [f"{usage.cpu_seconds:.1f}", f"{usage.memory_mib:.0f}"]
            if usage.memory_mib
            else ["", ""]
        ),
    ]


def _formatted(name: str, value: float) -> str:
    return f"{value:.1f}" if name.startswith("popularity") else f"{100 * value:.2f}"
