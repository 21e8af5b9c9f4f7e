"""Derives each row's weight and effect (like, dislike, return...) from its value and event type."""

from dataclasses import replace
from difflib import get_close_matches
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Effect, InputError, Interactions, ReadOptions, Rows, Weighting
from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import Column, brief
from nearkin_plugins.sources.tables.row_filter import RowFilter

_REASONS = {
    Effect.DISLIKE: "dislike",
    Effect.UNDO: "undo",
    Effect.RETURN: "return or removal",
    Effect.SEEN: "only seen",
}


def read_types(column: Column) -> pa.Array:
    """The event types, normalized to trimmed lower case, with null for empty cells."""
    encoded = pc.dictionary_encode(column.text().cast(pa.large_string()).combine_chunks())
    types = [
        normalize("NFKC", name).strip().lower() or None for name in encoded.dictionary.to_pylist()
    ]
    spellings = set(types)
    types = [_without_stop(name, spellings) for name in types]
    return pa.array(types, pa.large_string()).take(encoded.indices)


def _without_stop(name: str | None, spellings: set[str | None]) -> str | None:
    """Strip trailing punctuation from a type such as `view.`, if the log also has `view`."""
    bare = name and name.rstrip(".,;:!。 ")
    return bare if bare in spellings else name


def weighed(
    log: Interactions, columns: dict[str, Column], row_filter: RowFilter, options: ReadOptions
) -> tuple[Interactions, Rows]:
    """The log with its final weights, and each row's `Effect`.

    Rows that are not likes, or that have no usable weight, are skipped in `row_filter`.
    """
    weighting = Weighting(
        options.min_weight or 0.0,
        {name.lower(): weight for name, weight in (options.event_weight or {}).items()},
        effects={name.lower(): effect for name, effect in (options.event_effect or {}).items()},
        goal=options.goal and options.goal.lower(),
    )
    weight = log.weight
    effects = np.zeros(len(log), np.int8)
    factor = None
    if log.type is not None:
        encoded = pc.dictionary_encode(log.type.fill_null(""))
        types = encoded.dictionary.to_pylist()
        rows = np.asarray(encoded.indices)
        _refuse_misspelled(types, weighting, columns["event"].origin)
        meanings = [weighting.effect_of(name) for name in types]
        for effect, reason in _REASONS.items():
            has_effect = np.array([meaning is effect for meaning in meanings])
            effects[row_filter.skip(reason, has_effect[rows])] = effect
        ignored = [_is_ignored(name, weighting) for name in types]
        row_filter.skip("ignored type", np.array(ignored)[rows])
        if weighting.by_type:
            factors = [weighting.weight_of(name) if name else 0 for name in types]
            factor = np.array(factors, np.float32)[rows]
    if "weight" in columns and names.is_quantity(columns["weight"].name):
        effects[row_filter.kept & (weight < 0)] = Effect.RETURN
    if factor is not None:
        row_filter.skip("event type without a weight", ~(factor > 0))
        weight = np.where(np.isnan(weight), np.float32(1), weight)  # a view has no quantity
    row_filter.skip("no weight", np.isnan(weight))
    is_low = weight < np.float32(weighting.minimum)
    effects[row_filter.kept & is_low & (effects == Effect.LIKE)] = Effect.SEEN
    row_filter.skip("negative weight", weight < 0)
    row_filter.skip("zero weight", weight == 0)
    row_filter.skip("below the minimum weight", is_low)
    if factor is not None:
        weight = weight * factor
    return replace(log, weight=weight, weighting=weighting), effects


def with_types(log: Interactions, row_filter: RowFilter, origin: str) -> Interactions:
    """Record the kept rows' event types in the log's weighting, and check that --goal is one."""
    if log.type is None:
        return log
    found = pc.value_counts(log.type.filter(row_filter.kept).drop_null())
    counts = {entry["values"]: entry["counts"] for entry in found.to_pylist()}
    weighting = log.weighting.with_types(counts)
    if weighting.goal is not None and weighting.goal not in counts:
        types = [name for name in weighting.types if name in counts]
        raise InputError(
            f"{origin} has no event that counts of the type {brief(weighting.goal)}, which --goal "
            f"names. Give one of: {', '.join(map(brief, types[:10]))}."
        )
    return replace(log, weighting=weighting)


def _is_ignored(name: str, weighting: Weighting) -> bool:
    """Whether the type is ignored by --event-effect or by name, not for lack of a weight."""
    does_nothing = weighting.effect_of(name) is None
    return does_nothing and weighting.knows(name) and name not in weighting.by_type


def _refuse_misspelled(types: list[str], weighting: Weighting, origin: str) -> None:
    flags = {"--event-effect": weighting.effects, "--event-weight": weighting.by_type}
    unnamed = [name for name in types if not any(name in named for named in flags.values())]
    for flag, named in flags.items():
        for name in named:
            near = [] if name in types else get_close_matches(name, unnamed, 1, 0.8)
            if near:
                raise InputError(
                    f"{origin} has no event of the type {name}, which {flag} names. "
                    f"Did you mean {brief(near[0])}? If not, give that type the weight 0, "
                    "or the one that it has."
                )
