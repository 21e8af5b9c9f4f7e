"""The event log: what happens between training runs, kept outside the versions.

It is a database, SQLite or PostgreSQL, of users' events, changes to attributes (upserts), deletions
and merges of users, and the lists that were shown. Servers follow it, and the next training adds it
to its data. Start with `log.py`; the schema is in `tables.py`.
"""
