"""`Source`, the base class of the plugins that read data, and `Reading`, which they return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError

# The folder in which each table format keeps its history, and the names of the files there.
_TABLE_LOGS = {
    "Delta": ("_delta_log", "*"),
    "Hudi": (".hoodie", "*"),
    "Iceberg": ("metadata", "*.metadata.json"),
}


@dataclass(frozen=True)
class Reading:
    """A log, and how it was read."""

    interactions: Interactions
    origin: str  # where it came from, fit to show and to store: no password
    columns: Mapping[str, str] = field(default_factory=dict)  # name by role
    skipped: Mapping[str, int] = field(default_factory=dict)  # rows by reason
    non_edges: Interactions | None = None  # the rows with 0 in a `label` column
    unused: Sequence[str] = ()  # the columns that got no role
    warnings: Sequence[str] = ()
    _: KW_ONLY
    samples: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the unused columns
    baskets: Vocabulary | None = None  # the baskets' ids; `Interactions.basket` numbers these
    pieces: Sequence[str] = ()  # when a shard was read: the whole log's files and their sizes


class Source(ABC):
    """A reader of one kind of location: a path, a URL, an object in memory."""

    name: ClassVar[str]
    yields: ClassVar[bool] = False  # True if another source that accepts a location goes first

    @abstractmethod
    def accepts(self, location: object) -> bool:
        """Whether the location is of this source's kind."""

    @abstractmethod
    def read(self, location: object, options: ReadOptions) -> Reading:
        """Read a log, or raise `InputError` with the cause and the remedy."""

    def read_part(self, location: object, options: ReadOptions, part: tuple[int, int]) -> Reading:
        """Read one shard, given as (index from 0, count). Each row is in exactly one shard."""
        raise InputError(f"The source {self.name} reads a log in one piece.")

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        """Read titles and attributes."""
        raise InputError(f"The source {self.name} cannot read items. Give them as a table.")

    def read_items_for(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        """As `read_items`, given the log, whose ids may show which column holds the items' ids."""
        return self.read_items(location, options)

    def read_users(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        """Read a table of users' attributes. The catalog's `items` are then user ids."""
        raise InputError(f"The source {self.name} cannot read users. Give them as a table.")

    @staticmethod
    def refuse_versioned(folders: Iterable[str], holds: Callable[[str, str], bool]) -> None:
        """Refuse files that lie in a Delta, Hudi or Iceberg table, as they include deleted rows.

        `folders` are all the folders above the files. `holds(folder, pattern)` tells whether a
        folder has an entry whose name matches the glob pattern.
        """
        for folder in sorted(folders):
            for kind, (log, pattern) in _TABLE_LOGS.items():
                if holds(f"{folder}/{log}", pattern):
                    raise InputError(
                        f"{folder} is a table of {kind}, whose files also hold the rows that were "
                        "deleted. Export its current rows as Parquet, or give them to nearkin.read "
                        "as a data frame."
                    )
