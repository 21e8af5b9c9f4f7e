"""Normalizes the ids that callers send, as the ids of the training log were when it was read.

So " 12" and "12.0" can both find the item 12. An "unsold" item is one that is in the items table
but had no events in training.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from nearkin.data.graph import Graph
from nearkin.data.updates import Event, ItemChange
from nearkin.data.vocabulary import is_clean
from nearkin.query.request import Request


@dataclass(frozen=True)
class IdNormalizer:
    graph: Graph

    def users(self, users: Iterable[str]) -> list[str]:
        return list(map(self.graph.users.spelled, users))

    def items(self, items: Iterable[str]) -> list[str]:
        items = list(items)
        untrained = self.graph.items.lacking(items)
        if not untrained:
            return items
        normalized = {item: self._item(item) for item in self.graph.unsold.lacking(untrained)}
        return [normalized.get(item, item) for item in items]

    def request(self, request: Request) -> Request:
        names_no_item = not (request.history or request.exclude) and request.only is None
        if names_no_item and request.user in self.graph.users:
            return request
        return replace(
            request,
            user=request.user and self.graph.users.spelled(request.user),
            history=self.items(request.history),
            exclude=self.items(request.exclude),
            only=None if request.only is None else self.items(request.only),
        )

    def events(self, events: Iterable[Event]) -> list[Event]:
        user = self.graph.users.spelled
        return [
            event
            if is_clean(event.user) and is_clean(event.item)
            else replace(event, user=user(event.user), item=self._item(event.item))
            for event in events
        ]

    def changes(self, changes: Iterable[ItemChange]) -> list[ItemChange]:
        return [replace(change, item=self._item(change.item)) for change in changes]

    def _item(self, item: str) -> str:
        """The normalized id, unless the id names an unsold item exactly as it is."""
        is_unsold = not is_clean(item) and self.graph.unsold.row(item) is not None
        return item if is_unsold else self.graph.items.spelled(item)
