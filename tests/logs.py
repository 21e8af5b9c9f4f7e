"""Made-up logs for the tests."""

from nearkin import Interactions
from nearkin.testing.logs import START, planted, routes

__all__ = ["START", "log_of", "planted", "routes", "rows_of", "write_csv"]


def log_of(*rows):
    """A log from rows of (user, item), (user, item, weight) or (user, item, weight, time)."""
    return Interactions.from_columns(*zip(*rows, strict=True))


def rows_of(log):
    """The rows (user, item, weight), with the time where there is one."""
    columns = [[log.users[row] for row in log.user], [log.items[row] for row in log.item]]
    columns += [column.tolist() for column in (log.weight, log.time) if column is not None]
    return list(zip(*columns, strict=True))


def write_csv(log, path):
    header = "user,item,weight" + ("" if log.time is None else ",time")
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows_of(log))]) + "\n")
    return path
