"""Backs up a store's models and their event logs to one zip file, and restores them.

backup.json           the format, and each model's state
MODEL/versions/N/     a version
events.sqlite         the logs, whichever database they came from
"""

import json
import logging
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from nearkin.errors import InputError, NotFoundError, StoreError
from nearkin.events.copying import copying, logged_models
from nearkin.events.database import Database
from nearkin.files import NO_ROOM, flush, using_temporary_files
from nearkin.locations import fetched, is_bucket, replacing
from nearkin.plugin.run import Progress, quiet
from nearkin.scratch import scratch_folder
from nearkin.store.state import ModelState
from nearkin.store.storage import Stage
from nearkin.store.store import Store, StoredModel, checked_name
from nearkin.store.version import NewerFormatError, require_known_format, verify
from nearkin.store.with_log import log_of

FORMAT = 1
_INDEX = "backup.json"
_EVENTS = "events.sqlite"

_SIGNS_OF_DAMAGE = (
    BadZipFile,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)

States = Mapping[str, ModelState]

_log = logging.getLogger(__name__)


def back_up(store: Store, database: Database, location: str) -> States:
    """Write a backup to `location` without blocking any writer, and return the models' states.

    Versions are copied before the logs, so the logs hold all that the versions were trained on.
    """
    models = store.models()
    if not models:
        raise NotFoundError(f"The store {store.storage.location} has no model. Check --store.")
    with replacing(location) as file, ZipFile(file, "w", strict_timestamps=False) as archive:
        states = {stored.name: _add_versions(archive, stored) for stored in models}
        for stored in models:
            log_of(stored, database).require()
        with _scratch() as folder:
            with closing(Database(folder)) as copy, copying(database, copy, states):
                pass  # the copy is committed as the block ends
            archive.write(folder / _EVENTS, _EVENTS, ZIP_DEFLATED, compresslevel=1)
        index = {
            "format": FORMAT,
            "models": {name: state.to_json() for name, state in states.items()},
        }
        archive.writestr(_INDEX, json.dumps(index, indent=1))
    return states


def restore(
    location: str, store: Store, database: Database, *, force: bool, progress: Progress = quiet
) -> States:
    """Restore a backup. Nothing changes until all of it is verified and its versions uploaded."""
    if not force:
        in_store = {stored.name for stored in store.models()}
        _require_unused(f"The store {store.storage.location}", in_store)
    with _unpacked(location) as (folder, states), ExitStack() as stack:
        if not force:
            in_both = logged_models(database) & states.keys()
            _require_unused(f"The event log {database.name}", in_both)
        staged = {}
        for name, state in states.items():
            stack.enter_context(store.model(name).turn_to_train(progress))
            stage = stack.enter_context(store.storage.staging(name))
            staged[name] = _staged(stage, folder, name, state)
        with closing(Database(folder)) as copy, copying(copy, database, states):
            for name, state in staged.items():
                store.model(name).change(partial(_restored_state, state, name, force))
    return states


def _staged(stage: Stage, backup: Path, model: str, state: ModelState) -> ModelState:
    """Copy a model's versions to the store, and return its state with the names they have there."""
    names = {}
    for version in state.versions:
        fill = partial(_copy, _version_folder(backup, model, version))
        names[version] = stage(fill)
    return replace(state, versions=names)


def _add_versions(archive: ZipFile, stored: StoredModel) -> ModelState:
    """Archive a model's versions, and return its state without those pruned or damaged."""
    added: dict[int, str] = {}
    while True:  # again, if a job has pruned the live version while it was being copied
        stored.live()  # refuses a state that does not say what to serve
        state = stored.state()
        missing = state.versions.keys() - added.keys()
        live_first = sorted(missing, key=lambda number: number != state.live)
        for version in live_first:
            try:
                place = f"{stored.name}/versions/{version}"
                stored.read(version, partial(_add_folder, archive, place))
                added[version] = str(version)
            except NotFoundError:
                continue
            except StoreError as error:
                if version == state.live or isinstance(error, NewerFormatError):
                    raise
                _log.warning(f"{error} The backup lacks it.")
        if state.live in added or stored.state() == state:
            return replace(state, versions={n: added[n] for n in state.versions if n in added})


def _add_folder(archive: ZipFile, place: str, folder: Path, title: str) -> None:
    """Verify a version's folder, and write its files below `place` in the archive."""
    try:
        files = [path for path in folder.rglob("*") if path.is_file()]
        verify(folder, title)  # after the listing, which a pruning would cut short
        for path in files:
            archive.write(path, f"{place}/{path.relative_to(folder)}")
    except FileNotFoundError as error:
        raise StoreError(f"{title} went while it was copied.") from error


@contextmanager
def _unpacked(location: str) -> Iterator[tuple[Path, States]]:
    """Yield a temporary folder with the backup's verified contents, and the models' states."""
    source = fetched(location) if is_bucket(location) else nullcontext(Path(location))
    with _scratch() as folder:
        with source as file:
            if not file.is_file():
                raise InputError(f"There is no file {location}. Check the path.")
            states = _unpack(file, folder, location)
        yield folder, states


def _unpack(file: Path, folder: Path, title: str) -> States:
    with file.open("rb") as opened:
        try:
            with ZipFile(opened) as archive:
                index = json.loads(archive.read(_INDEX))
                require_known_format(title, index["format"], FORMAT)
                archive.getinfo(_EVENTS)  # raises if it is missing
                archive.extractall(folder)  # which checks each file's CRC
            models = dict(index["models"]).items()
            states = {
                checked_name(name): ModelState.from_json(fields, title) for name, fields in models
            }
        except _SIGNS_OF_DAMAGE as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise
            raise InputError(
                f"{title} is damaged, cut off or no backup of nearkin's: {error}. Take another."
            ) from None
    for name, state in states.items():
        for version in state.versions:
            verify(
                _version_folder(folder, name, version), f"Version {version} of {name} in {title}"
            )
    return states


def _version_folder(backup: Path, model: str, version: int) -> Path:
    return backup / model / "versions" / str(version)


def _copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, dirs_exist_ok=True)
    for path in (*target.rglob("*"), target):
        flush(path)


def _restored_state(new: ModelState, name: str, force: bool, old: ModelState) -> ModelState:
    """`new`, unless somebody has trained a model of this name since the restore began."""
    if old.versions and not force:
        _require_unused("By now the store", {name})
    return new


def _require_unused(place: str, models_there: set[str]) -> None:
    if models_there:
        raise InputError(
            f"{place} is in use, by the model {min(models_there)}. Restore to an empty one, or "
            "give --force to replace the models that the backup has, with their versions and "
            "events."
        )


@contextmanager
def _scratch() -> Iterator[Path]:
    with using_temporary_files(), scratch_folder() as folder:
        yield folder
