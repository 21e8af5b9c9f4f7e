"""Exports many users' recommendations to a file or a database, in bounded memory.

A pool of workers makes the lists in batches. Under torchrun, several processes (`Ranks`) share the
batches, and process 0 writes them all. The file's column `rank` is an item's position in its list.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, starmap
from pathlib import Path

import pyarrow as pa

from nearkin.arrays import Mask
from nearkin.export.database import ListTable
from nearkin.export.pages import Pages
from nearkin.export.pool import ExportPool, export_pool
from nearkin.export.rationing import Rationing, with_spare_items
from nearkin.export.tables import in_batches, write_table
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.run import Progress
from nearkin.query.request import Request
from nearkin.ranks import ALONE, Ranks

_BATCH_ROWS = 1 << 16  # about how many rows of the file one batch makes
_OVERHEAD_PER_LIST = 50  # rows added to each list's length, to bound a batch of short lists
_USERS_WORTH_A_WORKER = 32
_LISTS = pa.schema(
    {"user": pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
)


def write_recommendations(
    target: str | Path | ListTable,
    recommender: Recommender,
    users: Sequence[str],
    request: Request,
    progress: Progress,
    threads: int | None = None,
    ranks: Ranks = ALONE,
    *,
    max_per_item: int | None = None,
) -> None:
    """Write what `request` gives for each of the users. All ranks make lists, and rank 0 writes.

    With `max_per_item`, no item is in more lists than that.
    """
    with export_pool(recommender, users, partial(_pages, request, None), threads) as pool:
        maker = _ListMaker(recommender, pool, ranks, progress)
        if max_per_item is None:
            pages = maker.for_everyone(users, request)
        else:
            pages = maker.rationed(users, request, max_per_item)
        if ranks.rank:
            for _ in pages:  # iterating does this rank's share of the work
                pass
            return
        batches = _as_rows(pages, users, recommender.items.all_ids(), request.offset)
        if isinstance(target, ListTable):
            target.replace(_LISTS, batches)
        else:
            write_table(target, _LISTS, batches)


@dataclass(frozen=True)
class _ListMaker:
    recommender: Recommender
    pool: ExportPool
    ranks: Ranks
    progress: Progress

    def for_everyone(self, users: Sequence[str], request: Request) -> Iterator[Pages]:
        """Every user's list, in batches. All ranks share the work, and only rank 0 gets them."""
        ranks = self.ranks
        batches_per_rank = ranks.agreed(self.pool.batches_a_round)
        first = batches_per_rank * ranks.rank
        batch_size = _BATCH_ROWS // (request.depth + _OVERHEAD_PER_LIST)
        batches = in_batches(users, batch_size, "recommending", self.progress)
        while this_round := list(islice(batches, batches_per_rank * ranks.size)):
            own_batches = this_round[first : first + batches_per_rank]
            made = self.pool.map(partial(_pages, request, None), own_batches)
            # Ranks can send each other plain tuples, but no `Pages`.
            for of_rank in ranks.collect([(*pages,) for pages in made]):
                yield from starmap(Pages, of_rank)

    def rationed(self, users: Sequence[str], request: Request, most: int) -> Iterator[Pages]:
        """Lists with no item in more than `most` of them. Ranks share only the first round."""
        wishes = self.for_everyone(users, with_spare_items(request))
        rationing = Rationing(users, request, most, len(self.recommender.items), self.ask)
        is_leader = not self.ranks.rank
        has_first_round = self.ranks.agreed(is_leader and rationing.is_first_round_worthwhile())
        if not is_leader:
            if has_first_round:
                yield from wishes
            return
        rationing.share_out(wishes if has_first_round else None, self.progress)
        size = _BATCH_ROWS // request.k + 1
        for start in range(0, len(users), size):
            yield rationing.lists(slice(start, start + size))

    def ask(self, users: Sequence[str], request: Request, among: Mask) -> Pages:
        """These users' lists among the items of `among`, computed on this rank alone."""
        size = max(math.ceil(len(users) / self.pool.size), _USERS_WORTH_A_WORKER)
        if len(users) <= size:
            return _pages(request, among, self.recommender, users)
        parts = [users[start : start + size] for start in range(0, len(users), size)]
        return Pages.joined(self.pool.map(partial(_pages, request, among), parts))


def _pages(
    request: Request, among: Mask | None, recommender: Recommender, users: Sequence[str]
) -> Pages:
    return Pages.of(recommender.recommend_each(users, request, among))


def _as_rows(
    batches: Iterator[Pages], users: Sequence[str], item_ids: pa.Array, offset: int
) -> Iterator[pa.RecordBatch]:
    """Turn batches of lists, which come in the order of `users`, into rows with ids."""
    start = 0
    for pages in batches:
        end = start + len(pages.lengths)
        user_ids = pa.array(users[start:end], pa.string()).take(pages.users)
        items = item_ids.take(pages.items).cast(pa.string())
        columns = [user_ids, pages.positions + offset + 1, items, pages.scores]
        yield pa.record_batch(columns, schema=_LISTS)
        start = end
