"""Prints the result of `nearkin evaluate`: tables with a row for each method, or JSON.

The same report serves top-k lists, link prediction and the tasks on plain graphs. They differ only
in which metrics go into which table.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Self

from nearkin.cli import output

if TYPE_CHECKING:
    from nearkin.training.compare import MethodComparison, Row

# The metrics of a top-k list, each shown for every k.
_AT_K = ("precision", "recall", "f1", "ndcg", "map", "mrr", "hit_rate", "coverage", "popularity")
_COUNT_LABELS = {"non_edges": "non-edges", "new_items": "new items"}


@dataclass(frozen=True)
class ComparisonReport:
    comparison: "MethodComparison"
    tables: list[list[str]]  # the names of each table's metrics
    headline: list[str]  # the metrics to chart; the first is also printed in detail

    @classmethod
    def of_top_k(cls, comparison: "MethodComparison", ks: list[int]) -> Self:
        tables = [[f"{name}@{k}" for name in _AT_K] for k in ks]
        return cls(comparison, tables, [f"ndcg@{ks[-1]}", f"recall@{ks[-1]}", f"f1@{ks[0]}"])

    @classmethod
    def of_links(cls, comparison: "MethodComparison") -> Self:
        metrics = ["auc_roc", "auc_pr"]
        return cls(comparison, [metrics], metrics)

    @classmethod
    def of_all_metrics(cls, comparison: "MethodComparison") -> Self:
        metrics = list(_first_row(comparison).figures.metrics)
        return cls(comparison, [metrics], metrics)

    def as_json(self) -> dict[str, object]:
        comparison = self.comparison
        results = []
        for method, row in comparison.rows.items():
            result = {"method": method, **asdict(row.figures), **asdict(row.usage)}
            result["options"] = row.options
            if row.new_items:
                result["new_items"] = asdict(row.new_items)
            results.append(result)
        return {
            "task": comparison.task,
            "split": comparison.split,
            **comparison.counts,
            "results": results,
        }

    def print(self) -> None:
        comparison = self.comparison
        task = comparison.task.capitalize()
        counts = _counts_in_words(comparison.counts)
        print(f"{task}, {comparison.split} split: {counts}. Shares are times 100.")
        by_method = {method: row.figures.metrics for method, row in comparison.rows.items()}
        for metrics in self.tables:
            print()
            _print_metrics(metrics, by_method)
        self._print_new_items()
        print()
        self._print_details()

    def _print_new_items(self) -> None:
        rows = self.comparison.rows
        by_method = {method: row.new_items.metrics for method, row in rows.items() if row.new_items}
        if by_method:
            metrics = [metric for table in self.tables for metric in table]
            print("\nNew items, ranked among themselves:")
            shown = [name for name in metrics if name.startswith(("recall", "ndcg"))]
            _print_metrics(shown, by_method)

    def _print_details(self) -> None:
        """The main metric's interval and its value by users' activity, and each method's cost."""
        metric = self.headline[0]
        figures = _first_row(self.comparison).figures
        header = ["method"]
        if metric in figures.intervals:
            header.append(f"{metric}, 95%")
        header += [f"users of {group} items" for group in figures.by_activity]
        header += ["CPU s", "peak MiB"]
        rows = ([method, *_details(row, metric)] for method, row in self.comparison.rows.items())
        output.print_table(header, rows)


def _details(row: "Row", metric: str) -> list[str]:
    cells = []
    if interval := row.figures.intervals.get(metric):
        cells.append(" to ".join(_formatted(metric, end) for end in interval))
    cells += [_formatted(metric, group[metric]) for group in row.figures.by_activity.values()]
    if not row.usage.memory_mib:  # the cost was not measured
        return [*cells, "", ""]
    return [*cells, f"{row.usage.cpu_seconds:.1f}", f"{row.usage.memory_mib:.0f}"]


def _print_metrics(metrics: list[str], by_method: Mapping[str, Mapping[str, float]]) -> None:
    rows = []
    for method, values in by_method.items():
        rows.append([method, *(_formatted(metric, values[metric]) for metric in metrics)])
    output.print_table(["method", *metrics], rows)


def _counts_in_words(counts: Mapping[str, int]) -> str:
    """As in "900 users, 40 items and 7 new items"."""
    *others, last = (f"{count:,} {_COUNT_LABELS.get(name, name)}" for name, count in counts.items())
    return f"{', '.join(others)} and {last}" if others else last


def _first_row(comparison: "MethodComparison") -> "Row":
    return next(iter(comparison.rows.values()))


def _formatted(metric: str, value: float) -> str:
    return f"{value:.1f}" if metric.startswith("popularity") else f"{100 * value:.2f}"
