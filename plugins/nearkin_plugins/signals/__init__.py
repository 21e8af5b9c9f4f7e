"""The built-in signals: features that the ranker, which orders a list's candidates, learns from.

Each `SignalMaker` computes its signal from the training data. `items` has those about single items,
and `tables` those about pairs of items.
"""

from nearkin import SignalMaker, hookimpl
from nearkin_plugins.signals.items import Again, Trend
from nearkin_plugins.signals.tables import Baskets, Order, SharedUsers, Text


@hookimpl
def signals() -> list[type[SignalMaker]]:
    return [Again, Baskets, Order, SharedUsers, Text, Trend]
