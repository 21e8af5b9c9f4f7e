"""Compares the names of columns and of event types, which exports spell in many ways."""

import re


def plain_name(name: str) -> str:
    """The name without case, spaces or punctuation: `Add to cart` and `add_to_cart` are one."""
    return re.sub(r"[\W_]", "", name.casefold())
