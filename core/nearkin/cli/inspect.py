"""`nearkin inspect`: shows how a log and its tables would be read, without training on them."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING

from nearkin.cli import flags, output
from nearkin.cli.config import Config
from nearkin.data.read_options import ReadOptions
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.reading.items_summary import AttributeSummary, ItemsSummary, UsersSummary
    from nearkin.reading.summary import Summary


@flags.with_option_flags
def inspect(
    data: flags.Data,
    reading: ReadOptions,
    items: flags.Items = None,
    user_table: flags.Users = None,
    as_json: flags.Json = False,
    plugins: flags.Plugins = None,
    config: Config = None,
) -> None:
    """Show how a log and its tables are read: columns, counts, and what was skipped."""
    from nearkin.reading.items_summary import summarise_items, summarise_users
    from nearkin.reading.load import load, load_items, load_users
    from nearkin.reading.summary import summarise

    registry = Registry(plugins or ())
    log = load(data, reading, registry)
    summary = summarise(log)
    items_summary = None
    if items is not None:
        catalog = load_items(items, reading, registry, log)
        items_summary = summarise_items(catalog, log.interactions)
    users_summary = None
    if user_table is not None:
        users = load_users(user_table, reading, registry, log)
        users_summary = summarise_users(users, log.interactions)
    if as_json:
        tables = {"items_table": items_summary, "users_table": users_summary}
        given = {name: asdict(table) for name, table in tables.items() if table}
        output.print_json(asdict(summary) | given)
    else:
        _report(summary, items_summary, users_summary)


def _report(summary: "Summary", items: "ItemsSummary | None", users: "UsersSummary | None") -> None:
    """Print the log's summary, then each table's, and last all their warnings."""
    _report_log(summary)
    warnings = list(summary.warnings)
    if items:
        _report_items(items, summary)
        warnings += items.warnings
    if users:
        _report_users(users, summary)
        warnings += users.warnings
    for warning in warnings:
        print(f"\nWarning: {output.printable(warning)}")


def _report_log(summary: "Summary") -> None:
    columns = dict(summary.columns)
    if summary.unused:
        columns["not used"] = ", ".join(summary.unused)
    _section("Columns", columns)
    _section("Rows", _counts(_row_counts(summary)))
    _section("Totals", _counts(_totals(summary)))
    _section("Event types", _counts(summary.types))
    if summary.first and summary.last:
        _section("Time", {"first": summary.first, "last": summary.last})
    _report_activity(summary)


def _row_counts(summary: "Summary") -> dict[str, int]:
    counts = {"read": summary.rows}
    for reason, count in summary.skipped.items():
        counts[f"skipped: {reason}"] = count
    counts["used"] = summary.used
    if summary.anonymous:
        counts["no user, but used as baskets"] = summary.anonymous
    return counts


def _totals(summary: "Summary") -> dict[str, float]:
    totals = {"users": summary.users, "items": summary.items, "pairs": summary.pairs}
    if summary.baskets:
        totals["baskets"] = summary.baskets
    return {**totals, "weight": summary.weight}


def _report_activity(summary: "Summary") -> None:
    rows = []
    for name, distribution in ("per user", summary.per_user), ("per item", summary.per_item):
        cells = [f"{count:,}" for count in astuple(distribution)]
        rows.append([f"  {name}", *cells])
    output.print_table(["Events", "least", "median", "90%", "most"], rows)


def _report_items(table: "ItemsSummary", log: "Summary") -> None:
    print()
    counts = {
        "items": f"{table.items:,}",
        "of the log's items": f"{table.covered:,} of {log.items:,}",
        "of the log's events": f"{table.covered_events:,} of {log.used:,}",
        "without events": f"{table.unsold:,}",
    }
    _section("Items table", {**table.columns, **counts})
    _report_attributes(table.attributes)


def _report_users(table: "UsersSummary", log: "Summary") -> None:
    print()
    counts = {
        "users": f"{table.users:,}",
        "of the log's users": f"{table.covered:,} of {log.users:,}",
        "without events": f"{table.without_events:,}",
    }
    _section("Users table", {**table.columns, **counts})
    _report_attributes(table.attributes)


def _report_attributes(attributes: dict[str, "AttributeSummary"]) -> None:
    output.print_table(
        ["Attributes", "read as", "filled", "values"],
        (
            [f"  {name}", attribute.kind, f"{attribute.filled:,}", attribute.values]
            for name, attribute in attributes.items()
        ),
    )


def _section(title: str, facts: dict[str, str]) -> None:
    if facts:
        output.print_table([title, ""], ([f"  {name}", fact] for name, fact in facts.items()))
        print()


def _counts(counts: dict[str, float] | dict[str, int]) -> dict[str, str]:
    """The counts as text with thousands separators, and with decimals only where they have any."""
    return {name: f"{count:,.15g}" for name, count in counts.items()}
