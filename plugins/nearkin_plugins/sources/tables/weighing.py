"""Derives each row's weight and effect (like, dislike, return...) from its value and event type.

The weight says how much an event counts: its rating or quantity, times its type's weight. The
effect says what it means. Only likes, such as clicks and purchases, stay in the log; `events.py`
keeps the other effects beside it as negative feedback.
"""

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
    types = [_without_punctuation(name, spellings) for name in types]
    return pa.array(types, pa.large_string()).take(encoded.indices)


def _without_punctuation(name: str | None, spellings: set[str | None]) -> str | None:
    """Strip trailing punctuation from a type such as `view.`, if the log also has `view`."""
    bare = name and name.rstrip(".,;:!。 ")
    return bare if bare in spellings else name


def weighed(
    log: Interactions, columns: dict[str, Column], row_filter: RowFilter, options: ReadOptions
) -> tuple[Interactions, Rows]:
    """The log with its final weights, and each row's `Effect`.

    Rows that are not likes, or that have no usable weight, are skipped in `row_filter`.
    """
    weighting = _weighting(options)
    effects: Rows = np.zeros(len(log), np.int8)
    type_weights = None
    # First the event types, which give an effect and perhaps a weight.
    if log.type is not None:
        encoded = pc.dictionary_encode(log.type.fill_null(""))
        types = encoded.dictionary.to_pylist()
        type_of_row = np.asarray(encoded.indices)
        _refuse_misspelled(types, weighting, columns["event"].origin)
        effects = _skip_types_that_are_no_likes(types, type_of_row, weighting, row_filter)
        if weighting.by_type:
            by_type = [weighting.weight_of(name) if name else 0 for name in types]
            type_weights = np.array(by_type, np.float32)[type_of_row]

    # Then the values. A negative quantity is a return; a weight below the minimum means "seen".
    weight = log.weight
    if "weight" in columns and names.is_quantity(columns["weight"].name):
        effects[row_filter.kept & (weight < 0)] = Effect.RETURN
    if type_weights is not None:
        row_filter.skip("event type without a weight", ~(type_weights > 0))
        weight = np.where(np.isnan(weight), np.float32(1), weight)  # a view has no quantity
    row_filter.skip("no weight", np.isnan(weight))
    is_low = weight < np.float32(weighting.minimum)
    effects[row_filter.kept & is_low & (effects == Effect.LIKE)] = Effect.SEEN
    row_filter.skip("negative weight", weight < 0)
    row_filter.skip("zero weight", weight == 0)
    row_filter.skip("below the minimum weight", is_low)
    if type_weights is not None:
        weight = weight * type_weights
    return replace(log, weight=weight, weighting=weighting), effects


def _weighting(options: ReadOptions) -> Weighting:
    """The options' weighting, with event types in lower case as `read_types` gives them."""
    return Weighting(
        options.min_weight or 0.0,
        {name.lower(): weight for name, weight in (options.event_weight or {}).items()},
        effects={name.lower(): effect for name, effect in (options.event_effect or {}).items()},
        goal=options.goal and options.goal.lower(),
    )


def _skip_types_that_are_no_likes(
    types: list[str], type_of_row: Rows, weighting: Weighting, row_filter: RowFilter
) -> Rows:
    """Skip dislikes, returns, ignored types and the like. Returns each row's `Effect`."""
    effects = np.zeros(len(type_of_row), np.int8)
    effect_of_type = [weighting.effect_of(name) for name in types]
    for effect, reason in _REASONS.items():
        has_effect = np.array([of_type is effect for of_type in effect_of_type])
        skipped = row_filter.skip(reason, has_effect[type_of_row])
        effects[skipped] = effect
    is_ignored = np.array([_is_ignored(name, weighting) for name in types])
    row_filter.skip("ignored type", is_ignored[type_of_row])
    return effects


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
    """Refuse a flag whose event type is not in the log, but is close to one that no flag names."""
    flags = {"--event-effect": weighting.effects, "--event-weight": weighting.by_type}
    unnamed = [name for name in types if not any(name in named for named in flags.values())]
    for flag, named in flags.items():
        for name in named:
            near = [] if name in types else get_close_matches(name, unnamed, n=1, cutoff=0.8)
            if near:
                raise InputError(
                    f"{origin} has no event of the type {name}, which {flag} names. "
                    f"Did you mean {brief(near[0])}? If not, give that type the weight 0, "
                    "or the one that it has."
                )
