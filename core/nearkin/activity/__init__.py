"""The live counters: decayed counts of each item's events, and of the items taken together."""
