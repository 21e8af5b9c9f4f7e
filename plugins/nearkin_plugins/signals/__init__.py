"""The signals that the default's ranker learns from."""

from nearkin import SignalMaker, hookimpl
from nearkin_plugins.signals.items import Again, Trend
from nearkin_plugins.signals.tables import Baskets, Order, SharedUsers, Text


@hookimpl
def signals() -> list[type[SignalMaker]]:
    return [Again, Baskets, Order, SharedUsers, Text, Trend]
