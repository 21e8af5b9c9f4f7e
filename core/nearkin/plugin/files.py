"""Loads a plugin from a single Python file, so that it can be tried without packaging."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from nearkin.errors import InputError

_HOOKS = "embedders", "graph_transforms", "graph_sources", "signals"


def load_file(path: Path) -> tuple[str, ModuleType]:
    """Run a plugin's file, and return a label and the module.

    The label is the file's name and a digest, which stand for a package and its version.
    """
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the plugin {path}: {error.strerror}. Check the path."
        ) from None
    digest = hashlib.sha256(source).hexdigest()[:8]
    module = ModuleType(f"nearkin_file_{digest}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(
            f"The plugin {where} failed to load: {type(error).__name__}: {error}"
        ) from None
    if any(_has_hook(module, hook) for hook in ("indexes", "commands")):
        raise InputError(
            f"{path} registers an index or a command. Those have to be installed as a package, so "
            "that the server finds them too."
        )
    if not any(_has_hook(module, hook) for hook in _HOOKS):
        raise InputError(
            f"{path} registers nothing. Return a list of your classes from a function marked "
            f"@nearkin.hookimpl, and named one of: {', '.join(_HOOKS)}."
        )
    return f"{path.name} {digest}", module


def _has_hook(module: ModuleType, hook: str) -> bool:
    return hasattr(vars(module).get(hook), "nearkin_impl")  # what pluggy's marker leaves
