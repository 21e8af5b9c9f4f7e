"""Reads a job file: the TOML form of a training job, and of where its model is stored."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError, echo, suggest
from nearkin.events.database import SQLITE_URL
from nearkin.jobs.gate import Gate
from nearkin.jobs.job_spec import Job
from nearkin.locations import absolute
from nearkin.options import option, options_of
from nearkin.plugin.registry import Registry
from nearkin.settings import JobSettings, RecipeSettings
from nearkin.store import DEFAULT_FOLDER
from nearkin.store.store import checked_name
from nearkin.training.recipe import DEFAULT_METHOD, PluginChoice, Recipe

_TABLES = "reading", "transforms", "method", "index", "gate"
_URL = re.compile(r"[A-Za-z][\w+.-]+:")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class _JobKeys(RecipeSettings, JobSettings):
    """The top-level keys of a job file, which stand above its tables."""

    name = "job file"
    data: str | None = option(None, "The log: a file, folder, glob or SQL URL.")
    items: str | None = option(None, "The table of titles and attributes.")
    users: str | None = option(None, "The table of users' attributes.")
    store: str = option(DEFAULT_FOLDER, "The folder of models, or s3://BUCKET/PREFIX.")
    events: str | None = option(None, "The event log, as postgresql://... or sqlite:///FILE.")
    model: str = option("default", "The model's name.")
    plugin: str | None = option(None, "A Python file with plugins that are not installed.")


@dataclass(frozen=True)
class JobFile:
    path: Path
    job: Job  # its data is None where the file names none
    store: str
    model: str

    def check(self, registry: Registry) -> None:
        """Refuse an unknown plugin or option, by its key. Reading the file loads no plugin."""
        recipe = self.job.recipe
        with _naming(self.path, "method"):
            recipe.embedder(registry)
        for place, (name, options) in enumerate(recipe.transforms, 1):
            with _naming(self.path, f"transforms[{place}]"):
                registry.transforms[name].configure(options)
        if recipe.index is not None:
            with _naming(self.path, "index"):
                registry.indexes[recipe.index.name].configure(recipe.index.options)


def read_job_file(path: Path) -> JobFile:
    """Read a job file. Its paths are relative to its own folder, so it runs from anywhere."""
    written = _parse(path)
    with _naming(path):
        keys = _top_level_keys(written)
    folder = path.absolute().parent
    with _naming(path, "data"):
        data = keys.data and _location(keys.data, folder)
    with _naming(path, "items"):
        items = keys.items and _location(keys.items, folder)
    with _naming(path, "users"):
        users = keys.users and _location(keys.users, folder)
    with _naming(path, "store"):
        store = absolute(_expanded(keys.store), folder)
    with _naming(path, "events"):
        events = keys.events and _event_log_url(keys.events, folder)
    with _naming(path, "model"):
        checked_name(keys.model)
    with _naming(path, "reading"):
        reading = ReadOptions.configure(_toml_table(written.get("reading", {})))
    with _naming(path, "gate"):
        gate = Gate.configure(_toml_table(written.get("gate", {})))
    plugins = (folder / keys.plugin,) if keys.plugin else ()
    recipe = _recipe(path, written)
    job = Job(data, reading, items, recipe, gate=gate, events=events, plugins=plugins, users=users)
    return JobFile(path, job.with_settings(keys.settings()), store, keys.model)


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check --config.") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}.") from error


def _top_level_keys(written: dict[str, Any]) -> _JobKeys:
    known = [*options_of(_JobKeys), *_TABLES]
    for key in written:
        if key.replace("-", "_") not in known:
            raise InputError(f"There is no key {key}. {suggest(key, known)}")
    return _JobKeys.configure({key: written[key] for key in written if key not in _TABLES})


def _recipe(path: Path, written: dict[str, Any]) -> Recipe:
    with _naming(path, "method"):
        method = _plugin_choice(written.get("method", {}), DEFAULT_METHOD)
    with _naming(path, "index"):
        index = _plugin_choice(written["index"]) if "index" in written else None
    with _naming(path, "transforms"):
        steps = written.get("transforms", [])
        if not isinstance(steps, list):
            raise InputError("They have an order, so start each with [[transforms]].")
        transforms = tuple(map(_plugin_choice, steps))
    return Recipe(method, transforms, index)


def _plugin_choice(written: object, default: str | None = None) -> PluginChoice:
    """A plugin's name alone, or a table of its name and its options."""
    options = _toml_table({"name": written} if isinstance(written, str) else written)
    name = options.pop("name", default)
    if not isinstance(name, str):
        raise InputError('It needs a name, as in name = "...". `nearkin methods` lists them.')
    return PluginChoice(name, _with_dotted_keys(options) if name == DEFAULT_METHOD else options)


def _with_dotted_keys(options: dict[str, Any]) -> dict[str, Any]:
    """TOML reads an option such as `spectral.trend = 1` as a table. Give it its name back."""
    tables = {method: value for method, value in options.items() if isinstance(value, dict)}
    dotted = {name: value for name, value in options.items() if name not in tables}
    for method, table in tables.items():
        dotted |= {f"{method}.{name}": value for name, value in table.items()}
    return dotted


def _toml_table(written: object) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise InputError(f"It must be a table of keys and values; got {echo(written)}.")
    return dict(written)


def _event_log_url(written: str, folder: Path) -> str:
    url = _expanded(written)
    if url.startswith(SQLITE_URL):
        return f"{SQLITE_URL}{folder / url.removeprefix(SQLITE_URL)}"
    return url


def _location(written: str, folder: Path) -> str:
    """A path or a glob, starting from `folder`. A URL or `-` stays as it is."""
    location = _expanded(written)
    if location == "-" or _URL.match(location):
        return location
    literal = folder / location
    is_pattern = glob.escape(location) != location and not literal.exists()
    return str(Path(glob.escape(str(folder)), location) if is_pattern else literal)


def _expanded(text: str) -> str:
    """With each `${NAME}` taken from the environment, which keeps passwords out of the file."""
    for name in _VARIABLE.findall(text):
        if name not in os.environ:
            raise InputError(f"The environment variable {name} is not set. Set it.")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], os.path.expanduser(text))  # noqa: PTH111


@contextmanager
def _naming(path: Path, key: str = "") -> Iterator[None]:
    """Put the file and the key in front of any `InputError` of the block."""
    try:
        yield
    except InputError as error:
        where = f"{path}, at {key}" if key else path
        raise InputError(f"In {where}: {error}") from None
