"""Interprets a table from any source: assigns roles to its columns, and parses their values.

A source opens an `InputTable`. `events.py` reads it as a log, and `items.py` as a table of items or
users. The other modules are steps of those two.
"""
