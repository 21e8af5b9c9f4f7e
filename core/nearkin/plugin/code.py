"""Hashes the installed plugins' code, to tell whether it has changed between two trainings.

An edited plugin often keeps its version number, so the files themselves are hashed. A retraining
uses the hash to tell whether it may be skipped, or may reuse the earlier hyperparameters.
"""

import hashlib
import sys
from pathlib import Path
from typing import Any

from nearkin.plugin.registry import Offers


def code_digest(*kinds: Offers[Any]) -> str:
    """A hash of the plugins' packages: their versions, and the contents of their Python files."""
    versions = [sorted(kind.packages.items()) for kind in kinds]
    hashed = hashlib.sha256(repr(versions).encode())
    packages = {plugin.__module__.partition(".")[0] for kind in kinds for plugin in kind}
    for package in sorted(packages):
        for file in _source_files(package):
            hashed.update(file.read_bytes())
    return hashed.hexdigest()


def _source_files(name: str) -> list[Path]:
    """The Python files of an imported package, or the one file of a module."""
    module = vars(sys.modules[name])
    files = sorted(
        file for folder in module.get("__path__", ()) for file in Path(folder).rglob("*.py")
    )
    if not files:
        files = [Path(module.get("__file__") or "")]
    return [file for file in files if file.is_file()]
