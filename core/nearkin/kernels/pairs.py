"""A compiled look-up of (user, item) pairs, by which an audience skips users who have its item.

An item's audience is the users most likely to take it next: see `pipeline/audience.py`.
"""

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.kernels.compiling import kernel


@kernel
def have_item(starts: Rows, items: Rows, users: Rows, item: int) -> Mask:
    """Which of these users have the item. User -1 has none.

    `starts` and `items` are a CSR matrix of users by items, with each user's items sorted.
    """
    found = np.zeros(len(users), np.bool_)
    for position, user in enumerate(users):
        if user < 0:
            continue
        own = items[starts[user] : starts[user + 1]]
        place = np.searchsorted(own, item)
        found[position] = place < len(own) and own[place] == item
    return found
