"""Reads the reranker's training examples: logged lists, joined with the items chosen from them.

The reranker reorders lists that callers send. A server logs each such list under a request id, and
a later positive event that carries this id is a choice from the list.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.reranking import ChosenList, Reranking
from nearkin.data.updates import Watermark
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.events import statements, tables
from nearkin.events.impressions import items_of
from nearkin.events.log import EventLog

_MOST_LISTS_A_USER = 100  # only the latest, so that no single visitor dominates training
_ROWS_AT_ONCE = 1024


@dataclass
class _Choices:
    user: str
    items: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class LoggedChoices:
    log: EventLog
    until: Watermark
    weighting: Weighting
    items: Vocabulary  # the training data's ids, used to normalize the spelling of others

    def latest(
        self, most_lists: int, most_candidates: int, warn: Callable[[str], object]
    ) -> list[ChosenList]:
        """The latest lists that had a choice, within both limits, returned oldest first."""
        if not self.log.database.exists:
            return []
        found = []
        unlisted: list[tuple[str, str]] = []
        with self.log.database.snapshot() as connection:
            choices = self._choices(connection, most_lists)
            for row in self._lists(connection, list(choices)):
                chosen, not_shown = self._chosen_list(row, choices[row.request_id])
                unlisted += [(row.request_id, item) for item in not_shown]
                if len(chosen.chosen):
                    found.append(chosen)
                    most_candidates -= len(chosen.reranking.candidates)
                if most_candidates <= 0:
                    break
        if unlisted:
            request_id, item = unlisted[0]
            warn(
                f"Choices left out, as the chosen item is not in its list: {len(unlisted):,}. One "
                f"is {item[:80]!r}, with the request_id {request_id}. Give an event only the "
                "request_id of a list that had its item."
            )
        return found[::-1]

    def _choices(self, connection: sa.Connection, most: int) -> dict[str, _Choices]:
        """The chosen items, by request id.

        Any like is a choice, but an event sent with a token counts only for its own user's lists.
        """
        event = tables.events.c
        shown = tables.shown.c
        names_the_list = (shown.model == event.model) & (shown.request_id == event.request_id)
        is_own = (shown.user_id == event.user_id) | (shown.visitor_id == event.user_id)
        wanted = (
            sa.select(*event["request_id", "user_id", "item_id", "type", "weight"])
            .select_from(tables.events.join(tables.shown, names_the_list))
            .where(event.model == self.log.model, event.entry <= self.until.entry)
            .where(event.effect.is_(None), shown.reranking.is_not(None))
            .where(event.by_token.is_(None) | is_own)
            .order_by(event.entry.desc())
        )
        choices: dict[str, _Choices] = {}
        lists_per_user = Counter[str]()
        with connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
            for request_id, user, item, kind, weight in rows:
                is_like = self.weighting.effect_of(kind) is Effect.LIKE
                if not is_like or weight < self.weighting.minimum:
                    continue
                if request_id not in choices:
                    if len(choices) == most:
                        break
                    if lists_per_user[user] == _MOST_LISTS_A_USER:
                        continue
                    lists_per_user[user] += 1
                    choices[request_id] = _Choices(user)
                choices[request_id].items.add(item)
        return choices

    def _lists(self, connection: sa.Connection, request_ids: list[str]) -> Iterator[sa.Row[Any]]:
        """The logged lists with these request ids, latest first."""
        shown = tables.shown.c
        wanted = (
            sa.select(*shown["request_id", "time", "item_ids", "reranking"])
            .where(shown.model == sa.bindparam("name"))
            .where(shown.request_id.in_(sa.bindparam("ids", expanding=True)))
            .order_by(shown.request_id.desc())
        )
        for parameters in statements.in_parts(self.log.model, sorted(request_ids, reverse=True)):
            yield from connection.execute(wanted, parameters).all()

    def _chosen_list(self, row: sa.Row[Any], choices: _Choices) -> tuple[ChosenList, list[str]]:
        """The training example, and any chosen items that the list did not contain."""
        reranking = Reranking.from_json(row.reranking)
        positions = {item: position for position, item in enumerate(reranking.candidates.ids)}
        returned = items_of(row.item_ids)
        places = {item: place for place, item in enumerate(returned)}
        if not choices.items <= places.keys():
            places |= {self.items.spelled(item): place for item, place in places.items()}
        chosen = ChosenList(
            reranking,
            shown=np.array([positions[item] for item in returned], np.int64),
            chosen=np.array(sorted(places[item] for item in choices.items & places.keys())),
            user=choices.user,
            time=row.time,
            was_reranked=True,
        )
        return chosen, sorted(choices.items - places.keys())
