"""A source: `nearkin train baskets:FILE --plugin baskets_source.py`."""

from pathlib import Path

from nearkin import InputError, Interactions, Reading, ReadOptions, Source, hookimpl


class Baskets(Source):
    """Lines such as `ann: tea, milk`."""

    name = "baskets"

    def accepts(self, location: object) -> bool:
        return isinstance(location, str) and location.startswith("baskets:")

    def read(self, location: object, options: ReadOptions) -> Reading:
        path, pairs = Path(str(location).removeprefix("baskets:")), []
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            user, colon, items = line.partition(":")
            if not colon:
                raise InputError(f"Line {number} of {path} has no colon. Write USER: ITEM, ITEM.")
            pairs += [(user.strip(), item.strip()) for item in items.split(",")]
        users, items = [user for user, _ in pairs], [item for _, item in pairs]
        return Reading(Interactions.from_columns(users, items), origin=str(path))


@hookimpl
def graph_sources() -> list[type[Source]]:
    return [Baskets]
