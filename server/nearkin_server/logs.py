"""The server's log, on stderr: text for a person at a terminal, and otherwise JSON lines."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from nearkin.errors import InputError, suggest

_TEXT_LINE = "%(asctime)s %(levelname)s %(message)s"
# The attributes that any record has, as opposed to those of its `extra`.
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonLines(logging.Formatter):
    """Formats a record as one JSON object. Each key of the record's `extra` becomes a field."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "logger": record.name,
            "process": record.process,
            **{name: value for name, value in vars(record).items() if name not in _BUILT_IN},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def start_logging() -> None:
    """Set up logging from NEARKIN_LOG_FORMAT and NEARKIN_LOG_LEVEL.

    These are environment variables so that workers and training jobs inherit them.
    """
    usual_format = "text" if sys.stderr.isatty() else "json"
    form = _setting("NEARKIN_LOG_FORMAT", usual_format, choices=["json", "text"])
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if form == "json" else logging.Formatter(_TEXT_LINE))
    logging.basicConfig(handlers=[handler])
    level = _setting("NEARKIN_LOG_LEVEL", "info", choices=["debug", "info", "warning", "error"])
    logging.getLogger("nearkin_server").setLevel(level.upper())


def _setting(variable: str, default: str, choices: list[str]) -> str:
    value = os.environ.get(variable, "").lower() or default
    if value not in choices:
        raise InputError(f"{variable} cannot be {value!r}. {suggest(value, choices)}")
    return value
