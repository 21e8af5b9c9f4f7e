"""A compiled kernel that looks an item up in users' sorted item lists."""

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.kernels.compiling import kernel


@kernel
def have_item(starts: Rows, items: Rows, users: Rows, item: int) -> Mask:
    """Which of these users have the item. Each user's items are sorted; user -1 has none."""
    found = np.zeros(len(users), np.bool_)
    for position, user in enumerate(users):
        if user < 0:
            continue
        own = items[starts[user] : starts[user + 1]]
        place = np.searchsorted(own, item)
        found[position] = place < len(own) and own[place] == item
    return found
