"""Looks an item up among some users' items."""

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.kernels.compiling import kernel


@kernel
def have_item(starts: Rows, items: Rows, users: Rows, item: int) -> Mask:
    """Which of these users have it. Each one's items are sorted, and -1 is a user without any."""
    found = np.zeros(len(users), np.bool_)
    for position, user in enumerate(users):
        if user < 0:
            continue
        own = items[starts[user] : starts[user + 1]]
        place = np.searchsorted(own, item)
        found[position] = place < len(own) and own[place] == item
    return found
