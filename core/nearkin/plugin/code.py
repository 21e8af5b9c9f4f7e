"""Tells whether plugins have changed, although their packages' version numbers have not."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from nearkin.plugin.registry import Offers


def code_digest(*kinds: Offers[Any]) -> str:
    """A hash of the plugins' packages: their versions, and the contents of their Python files."""
    hashed = hashlib.sha256(repr([sorted(kind.packages.items()) for kind in kinds]).encode())
    for name in sorted({offer.__module__.partition(".")[0] for kind in kinds for offer in kind}):
        module = vars(sys.modules[name])
        inside = [file for path in module.get("__path__", ()) for file in Path(path).rglob("*.py")]
        for file in filter(Path.is_file, sorted(inside) or [Path(module.get("__file__") or "")]):
            hashed.update(file.read_bytes())
    return hashed.hexdigest()
