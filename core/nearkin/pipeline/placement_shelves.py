"""Prepares the shelves of a request that has a placement: its own shelf, and the fallbacks.

A shelf is a kind of list, such as trending items, and a placement is the stored settings of one
place on a page. Its fallbacks are the shelves that continue a list that runs short. To prepare a
shelf is to build its query and its pipeline, without making the list yet.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from nearkin.errors import InputError
from nearkin.pipeline.preparing import Prepared
from nearkin.query.placement import FOR_YOU, Placement
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf

# For these shelves, the request's `history` names the items that the list is about.
_ABOUT_HISTORY = Shelf.TOGETHER, Shelf.SIMILAR


def shelf_named(name: str) -> Shelf | None:
    """A placement's name for a shelf, as a request's `shelf`."""
    return None if name == FOR_YOU else Shelf(name)


class PlacementShelves:
    """The shelves of one request. The first is prepared at once, and a fallback when it is needed.

    A shelf cannot be made if `prepare` raises `InputError` for it, as when the model lacks the data
    for that shelf. The next fallback then takes its place.
    """

    def __init__(
        self, request: Request, placement: Placement, prepare: Callable[[Request], Prepared]
    ) -> None:
        self.request = request
        self.is_search = bool(request.query.strip()) and not request.shelf
        self._prepare = prepare
        self._prepared_fallbacks: dict[str, Prepared | None] = {}
        # The names of the shelves after the first. Nothing continues a caller's own candidates.
        self.fallbacks = list(placement.fallback if request.candidates is None else ())
        self.substitute = ""  # the fallback that is first, if the request's shelf cannot be made
        self.first = self._first()

    def prepare(self, request: Request) -> Prepared:
        """Prepare one shelf without the cap and diversity, which apply later to the whole list."""
        if request.cap or request.diversity:
            request = replace(request, cap=None, diversity=0.0)
        return self._prepare(request)

    def fallback(self, name: str) -> Prepared | None:
        """Prepare a fallback shelf, once. None if it cannot be made."""
        if name not in self._prepared_fallbacks:
            self._prepared_fallbacks[name] = None
            with suppress(InputError):
                self._prepared_fallbacks[name] = self.prepare(self._fallback_request(name))
        return self._prepared_fallbacks[name]

    def __iter__(self) -> Iterator[Prepared]:
        """The first shelf, and then each fallback that can be made."""
        yield self.first
        for name in self.fallbacks:
            shelf = self.fallback(name)
            if shelf is not None:
                yield shelf

    def _first(self) -> Prepared:
        """The request's own shelf, or else the first fallback shelf that can be made."""
        try:
            return self.prepare(self.request)
        except InputError:
            while self.fallbacks:
                self.substitute = self.fallbacks.pop(0)
                shelf = self.fallback(self.substitute)
                if shelf is not None:
                    return shelf
            raise

    def _fallback_request(self, name: str) -> Request:
        """The request, for another shelf. The items that it is about stay out of that shelf.

        So a product page does not offer its own product.
        """
        request = replace(self.request, query="") if self.is_search else self.request
        subject = request.history if request.shelf in _ABOUT_HISTORY else ()
        return replace(request, shelf=shelf_named(name), exclude=[*request.exclude, *subject])
