"""Heuristic warnings that a log was misread, as with swapped columns or rounded ids.

Columns are mostly detected, not named, and a wrong guess would still train a model.
`warnings_about_columns` looks at the columns' names and first rows, and `warnings_about` at the
events that were read. Each `_of_` function yields the warnings of one subject.
"""

import re
import time
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Floats, Rows
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import DAY
from nearkin.plugin.source import Reading
from nearkin.reading.unused import as_argument, column_of_users, columns_of_times

_YEAR = 365 * DAY
_FEW_ITEMS = 20  # with fewer items, their counts say too little for a warning
_FIRST_OF_1900 = -25_567 * DAY  # the date of a time that has none
_ITEM_ID = r"^(?i:(i|item|product|movie|sku)[-_]?\d+)$|^B0[0-9A-Z]{8}$"  # the last is Amazon's
_USER_ID = r"^(?i:(u|user|customer)[-_]?\d+)$|^A[0-9A-Z]{9,27}$"
_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-./]\d\d?[-./]\d{4})([ T]|$)"
_UNIX_TIME = r"^1[2-8]\d{8}(\d{3})?$"  # in seconds or milliseconds, from 2008 to 2030
_GUEST = r"(?i)[-0]+|-1|(guest|anon|unknown).*|null|none|n/?a"
_BRACKETED_LIST = r"^[\[{].*,.*[\]}]$"
_BETWEEN_ENTRIES = r" *[|,;] *|(?<=\d) (?=[A-Za-z_-]*\d)"  # a separator, or a space between codes
# Excel keeps 15 digits of a number. It fills the rest with zeros, or writes an exponent.
_LONG_AND_EXACT = r"^\d{15}\d*[1-9]\d*$"
_LONG_WITH_ZEROS = r"^\d{15}0+$"
_WITH_EXPONENT = r"^\d\.\d+[eE]\+\d\d$"
# By role: the names of columns that may have been meant for it, and what they would hold.
_OVERLOOKED = {
    "time": (r".*(time|timestamp|tstamp|date|_at|[._]ts)", "the events' times"),
    "order": (r"([a-z]+[ _])?(pos(ition)?|step|seq(uence)?|ordinal)([ _]\w+)?", "their order"),
    "weight": (
        r"(.*[ _.])?(value|score|rating|(qty|quantity).*)|eventvalue|.*\.weight",
        "ratings or amounts",
    ),
    "event": (
        r"(.*[ _])?(acci[oó]n|a[çc][ãa]o|azione|aktion|actie|akcja|evento|[ée]v[ée]nement|"
        r"ereignis(typ|art)?|händelse|zdarzeni[ea]|действие|событи[ея]|アクション|イベント|行为)",
        "the types of event",
    ),
}
_REMEDY_BY_REASON = {
    "zero weight": " If 0 means used but not rated, give --weight none.",
    "no weight": " To count each row once, give --weight none.",
    "no time": " To keep them, give --time none.",
    "refunded or cancelled": " To keep them, give --status none.",
}


def warnings_about_columns(reading: Reading, options: ReadOptions) -> Iterator[str]:
    """Warn of columns whose names or first rows suggest a role that they were not given."""
    columns = reading.columns
    unused = reading.unused
    user = columns.get("user", "")
    item = columns.get("item", "")
    if re.match("(?i)item|product|movie|sku", user) and re.match("(?i)user|customer", item):
        yield f"User and item look swapped: the user is {user}, and the item is {item}."
    if columns.get("basket") == user and unused and options.user is None and options.basket is None:
        yield (
            f"There is no user column, so each {user} counts as a user. "
            "If another column holds the users, name it with --user."
        )
    yield from _of_overlooked_columns(reading, options)


def _of_overlooked_columns(reading: Reading, options: ReadOptions) -> Iterator[str]:
    """Warn of unused columns that may hold a role that the log lacks, such as its times."""
    columns = reading.columns
    unused = reading.unused
    known_roles = {*columns, *(role for role in _OVERLOOKED if getattr(options, role))}
    dated = [] if "time" in known_roles else columns_of_times(reading)
    if dated:
        known_roles.add("time")
        others = f" Dates are also in {', '.join(dated[1:4])}." if dated[1:] else ""
        yield (
            f"{dated[0]} seems to hold dates. If they are the events', give "
            f"--time {as_argument(dated[0])}.{others}"
        )
    for role, (pattern, content) in _OVERLOOKED.items():
        named = [name for name in unused if re.fullmatch(pattern, name.lower())]
        if named and role not in known_roles and not (role == "order" and "time" in columns):
            yield f"No {role} was read. If {named[0]} holds {content}, name it with --{role}."


def warnings_about(
    reading: Reading, per_user: Rows, per_item: Rows, anonymous: int
) -> Iterator[str]:
    """Warn of suspicious patterns in the events that were read.

    `per_user` and `per_item` are the event counts of the users and items that have events.
    `anonymous` is the number of rows with a basket but no user.
    """
    yield from _of_activity(per_user, per_item)
    yield from _of_swapped_columns(reading, per_user, per_item)
    yield from _of_guests(reading.interactions, per_user)
    yield from _of_items(reading.interactions, reading.columns.get("item", "item"))
    rows = int(per_user.sum()) + sum(reading.skipped.values())
    yield from _of_rows_without_users(reading, rows, anonymous)
    yield from _of_skipped_rows(reading, rows)
    yield from _of_ids("user", reading.interactions.users)
    yield from _of_ids("item", reading.interactions.items)
    yield from _of_weights(reading.interactions)
    yield from _of_times(reading.interactions.time)


def _of_activity(per_user: Rows, per_item: Rows) -> Iterator[str]:
    once = np.mean(per_user == 1)
    if per_user.max() == 1 and len(per_user) > 2:
        yield (
            "Every user has only one event, so there is nothing to learn from. If the user column "
            "numbers the rows or the orders, name another with --user."
        )
    elif once > 0.5:
        yield f"Most users ({once:.0%}) have only one event, which says little about their taste."
    if per_item.max() == 1 and per_user.max() > 1 and len(per_item) > _FEW_ITEMS:
        yield (
            "Every item has only one event, so there is nothing to learn from. If the item column "
            "numbers the rows, name another with --item."
        )


def _of_swapped_columns(reading: Reading, per_user: Rows, per_item: Rows) -> Iterator[str]:
    log = reading.interactions
    n_users = len(per_user)
    n_items = len(per_item)
    has_no_header = reading.columns.get("user", "").isdecimal()
    if has_no_header:
        too_many_items = n_items >= 3 * n_users
    else:  # column names are evidence too, so the counts must be more unusual
        is_unusual = np.median(per_item) == 1 or (n_users < 100 and n_items >= 200)
        too_many_items = n_items >= 10 * n_users and is_unusual
    if _share_matching(log.users, _ITEM_ID) > 0.5 and _share_matching(log.items, _USER_ID) > 0.5:
        yield "User and item look swapped, going by their ids. Check --user and --item."
    elif too_many_items and n_items >= _FEW_ITEMS:
        yield (
            f"User and item may be swapped: there are {n_users:,} users and "
            f"{n_items:,} items. If so, name them with --user and --item."
        )


def _of_guests(log: Interactions, per_user: Rows) -> Iterator[str]:
    """Warn if one user has so many events that the id may be shared by all guests."""
    if len(per_user) < 3:
        return
    second, most = np.partition(per_user, -2)[-2:]
    if most < max(2.5 * second, 5):
        return
    on_this_rank = np.bincount(log.user)
    if on_this_rank.max() != most:  # only one rank (training process) has that user
        return
    user = str(log.users.ids[on_this_rank.argmax()])
    used = per_user.sum()
    if re.fullmatch(_GUEST, user) or most >= max(4 * second, used / 10):
        yield (
            f"The user {user} has {most / used:.0%} of the events. If that id stands for "
            "all guests, leave those cells empty."
        )


def _of_items(log: Interactions, column: str) -> Iterator[str]:
    if len(log.items) == 1 and len(log) > 1:
        yield f"Every event has the same item in {column}. Name another column with --item."
    elif _items_are_times(log):
        yield f"Items in {column} look like dates. Check --item and --format."
    elif _share_matching(log.items, _BRACKETED_LIST) > 0.2 or _are_lists(log.items):
        yield (
            f"The cells of {column} seem to hold lists, and each list counts as one item. "
            "Give a row for each item."
        )


def _items_are_times(log: Interactions) -> bool:
    if _share_matching(log.items, _DATE) > 0.2:
        return True
    return log.time is None and _share_matching(log.items, _UNIX_TIME) == 1


def _are_lists(ids: Vocabulary) -> bool:
    """Whether the ids look like delimited lists of items.

    Lists vary in length, or have entries that recur at different positions. Ids such as `Matrix,
    The` or `shirt|red` do neither.
    """
    sample = ids.ids[:: max(1, len(ids) // 5000)].to_pylist()
    lists = [re.split(_BETWEEN_ENTRIES, name) for name in sample]
    first_entries = {entries[0] for entries in lists}
    later_entries = [entry for entries in lists for entry in entries[1:]]
    lengths_vary = len(set(map(len, lists))) > 1
    are_single_words = " " not in "".join(later_entries)
    if len(later_entries) >= len(lists) and lengths_vary and are_single_words:
        return True
    also_first = sum(entry in first_entries for entry in later_entries)
    return len(later_entries) > len(lists) / 5 and also_first > len(later_entries) / 4


def _of_rows_without_users(reading: Reading, rows: int, anonymous: int) -> Iterator[str]:
    """Warn if a fifth of the rows or more have no user.

    Rows in a basket are still used, so they count here only if another column seems to hold the
    users.
    """
    userless = reading.skipped.get("no user", 0)
    if userless < rows / 5:
        return
    other = column_of_users(reading)
    if other is not None:
        yield (
            f"{userless / rows:.0%} of the rows were skipped: no user. The column {other} is "
            f"filled. If it holds the users, give --user {as_argument(other)}."
        )
    elif userless - anonymous >= rows / 5:
        yield f"{(userless - anonymous) / rows:.0%} of the rows were skipped: no user."


def _of_skipped_rows(reading: Reading, rows: int) -> Iterator[str]:
    """Warn of each unrequested skip reason that removed a fifth of the rows or more.

    The share is of the rows that earlier reasons left, so that no reason hides another.
    """
    asked_for = ("label 0", "below the minimum weight", "only seen", "ignored type")
    left = rows
    for reason, count in reading.skipped.items():
        if count >= left / 5 and reason not in ("no user", *asked_for):
            if count >= rows / 5:
                share = f"{count / rows:.0%} of the rows"
            else:
                share = f"{count / left:.0%} of the remaining rows"
            yield f"{share} were skipped: {reason}.{_REMEDY_BY_REASON.get(reason, '')}"
        left -= count


def _of_ids(role: str, ids: Vocabulary) -> Iterator[str]:
    padded = None if _first_match(ids, _LONG_AND_EXACT) else _first_match(ids, _LONG_WITH_ZEROS)
    rounded = padded or _first_match(ids, _WITH_EXPONENT)
    if rounded:
        yield (
            f"The {role} id {rounded} looks rounded by a spreadsheet, which merges different "
            f"{role}s. Export the ids as text."
        )
    if wrapped := _first_match(ids, r'^=".*"$'):
        yield f"The {role} id {wrapped} is a spreadsheet's formula. Export the ids without it."
    gap = _first_match(ids, r"^(?i:na|nan|null|none)$")
    if gap and (gap.lower() in ("nan", "null") or _share_matching(ids, r"\d") > 0.5):
        yield f"{gap} counts as one {role}. If it marks a missing id, leave those cells empty."


def _of_weights(log: Interactions) -> Iterator[str]:
    if log.weight.min() > 1e8:
        yield "The weights are as large as times. Check --weight and --time."
    told_apart = log.weighting.by_type or log.weighting.goal
    if log.type is not None and not told_apart and len(log.type.unique()) > 1:
        yield "All types of event count alike. Weigh them with --event-weight TYPE=WEIGHT."


def _of_times(times: Floats | None) -> Iterator[str]:
    if times is None:
        return
    if times.min() == times.max() and len(times) > 20:
        yield "All events have the same time, so they have no order. Check --time."
    elif times.min() >= _FIRST_OF_1900 and times.max() < _FIRST_OF_1900 + DAY:
        yield "The times have no dates. Join the two in one column, or give the dates as --time."
    elif times.min() >= 0 and times.max() < _YEAR:
        yield "All times fall in 1970. Their order counts, but lengths of time will be wrong."
    elif times.max() > time.time() + _YEAR:
        yield "Some times lie over a year in the future. Check --time and --time-format."


def _first_match(ids: Vocabulary, pattern: str) -> str | None:
    found = ids.ids.filter(pc.match_substring_regex(ids.ids, pattern))
    return str(found[0]) if len(found) else None


def _share_matching(ids: Vocabulary, pattern: str) -> float:
    """The share of the ids that match, from a sample."""
    sample = ids.ids[:: max(1, len(ids) // 1000)]
    return float(np.mean(pc.match_substring_regex(sample, pattern).to_numpy(False)))
