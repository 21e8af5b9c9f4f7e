"""Rewrites core's messages for callers of `Train`, who have request fields and not flags."""

import re

from nearkin.data.read_options import ReadOptions
from nearkin.options import options_of
from nearkin.settings import ModelSettings

_FIELDS = {
    **{name: f"reading.{name}" for name in options_of(ReadOptions)},
    **{name: f"settings.{name}" for name in options_of(ModelSettings)},
    **{name: name for name in ("method", "items", "users", "index", "seed")},
    **{name: f"{name} = true" for name in ("include_seen", "force")},
    "no_header": "reading.header = false",
    "set": "options",
    "transform": "transforms",
}
_FLAG = re.compile(r"(?<=[\s(])--([a-z]+(?:-[a-z]+)*)")


def in_fields(message: str) -> str:
    """Replace each flag in a message with its request field, such as `--set` with `options`."""
    return _FLAG.sub(lambda flag: _FIELDS.get(flag[1].replace("-", "_"), flag[0]), message)
