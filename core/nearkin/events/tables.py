"""The event log's schema, for SQLite and PostgreSQL. One database holds the logs of many models.

Each event, upsert, deletion and merge has an `entry`: a sequence number within its model's log.
Entries commit in that order, and a model's row in `heads` has the last one.

A new column comes last, and may be null. `migration` brings an older log up to date.
"""

import uuid

import sqlalchemy as sa

FORMAT = 3
metadata = sa.MetaData()


def new_identity() -> str:
    return uuid.uuid4().hex


def of_models() -> list[sa.Table]:
    """The tables whose rows each belong to one model."""
    return [table for table in metadata.sorted_tables if "model" in table.c]


def _entries(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """A table of numbered log entries, keyed by model and entry."""
    model = sa.Column("model", sa.Text, primary_key=True)
    entry = sa.Column("entry", sa.BigInteger, primary_key=True, autoincrement=False)
    return sa.Table(name, metadata, model, entry, *columns)


def _index_where_set(name: str, column: str, *further: str) -> sa.Index:
    """A partial index of the rows where the column is set, so other rows cost it nothing."""
    is_set = sa.text(f"{column} IS NOT NULL")
    return sa.Index(name, "model", column, *further, sqlite_where=is_set, postgresql_where=is_set)


formats = sa.Table(
    "nearkin_formats",
    metadata,
    sa.Column("format", sa.Integer, primary_key=True, autoincrement=False),
)

heads = sa.Table(
    "nearkin_heads",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    # the log's identity; entry numbers hold only within one log
    sa.Column("log", sa.Text, nullable=False),
    sa.Column("entry", sa.BigInteger, nullable=False),  # the last number given out
    sa.Column("claim", sa.Text),  # random; the store that owns the log holds the same
    sa.Column("store", sa.Text),  # where that store was; null until one has claimed the log
)

events = _entries(
    "nearkin_events",
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("weight", sa.Double, nullable=False),
    sa.Column("type", sa.Text),
    sa.Column("time", sa.Double, nullable=False),  # seconds since 1970
    sa.Column("event_id", sa.Text),
    sa.Column("effect", sa.SmallInteger),  # null for a like
    sa.Column("value", sa.Double),
    sa.Column("request_id", sa.Text),
    sa.Column("context", sa.Text),  # a JSON object of texts
    sa.Column("by_token", sa.Boolean),  # null unless a user's token sent it
    sa.Index("nearkin_events_by_id", "model", "event_id"),
    sa.Index("nearkin_events_by_user", "model", "user_id"),
    _index_where_set("nearkin_events_by_list", "request_id"),
)

# One row an item, holding all its changes so far; each change renumbers it.
items = _entries(
    "nearkin_items",
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("attributes", sa.JSON, nullable=False),
    sa.Column("hidden", sa.Boolean, nullable=False),
    sa.Column("times", sa.JSON),  # when each attribute was last set
    sa.UniqueConstraint("model", "item_id"),
)

# Likewise, one row a user.
users = _entries(
    "nearkin_users",
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("attributes", sa.JSON, nullable=False),
    sa.Column("times", sa.JSON, nullable=False),
    sa.UniqueConstraint("model", "user_id"),
)

deletions = _entries(
    "nearkin_deletions",
    sa.Column("user_id", sa.Text, nullable=False),  # its keyed hash; without a key, the id itself
    sa.Column("hash_key", sa.Text),
    sa.Column("time", sa.Double),
    sa.Index("nearkin_deletions_by_user", "model", "user_id"),
)

# One row for each merged id. If its target is merged in turn, the row is pointed at the new one.
merges = _entries(
    "nearkin_merges",
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.UniqueConstraint("model", "source"),
    sa.Index("nearkin_merges_by_target", "model", "target"),
)

# The hash keys of a model's deletions, so that a write need not scan all deletions for them.
hash_keys = sa.Table(
    "nearkin_hash_keys",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("hash_key", sa.Text, primary_key=True),
)

# A keyed hash of the user and the event id of each event that a deletion erased.
tombstones = sa.Table(
    "nearkin_tombstones",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
)


def _of_lists(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """A table keyed by request id. Outside an experiment, `experiment` and `arm` are empty."""
    keys = (sa.Column(key, sa.Text, primary_key=True) for key in ("model", "request_id"))
    arm = (sa.Column(key, sa.Text, nullable=False) for key in ("experiment", "arm"))
    return sa.Table(name, metadata, *keys, *arm, *columns)


# The lists that were served. See `impressions`.
shown = _of_lists(
    "nearkin_shown",
    sa.Column("user_id", sa.Text, nullable=False),  # or a visitor's, or empty
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("item_ids", sa.Text, nullable=False),  # as they were returned, one a line
    sa.Column("visitor_id", sa.Text),  # where a request had both
    sa.Column("placement", sa.Text),
    sa.Column("reranking", sa.Text),  # a JSON object: a caller's candidates, and their evidence
    sa.Index("nearkin_shown_by_user", "model", "user_id", "time"),
    sa.Index("nearkin_shown_by_visitor", "model", "visitor_id"),
    _index_where_set("nearkin_shown_by_placement", "placement", "time"),
)

# Counts of the lists that were served but could not be logged.
dropped = _of_lists(
    "nearkin_dropped",
    sa.Column("lists", sa.Integer, nullable=False),
    sa.Column("placement", sa.Text),
)
