"""The files that a request may train on: uploads, and what lies under the allowed folders."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nearkin.data.weighting import DAY
from nearkin.errors import InputError, NotFoundError, StoreError
from nearkin.store.storage import Storage
from nearkin.store.store import Store
from nearkin_server.settings import Settings
from nearkin_server.statuses import TooLargeError

KEPT_DAYS = 7  # for uploads, and for the records of jobs
_PREFIX = "upload:"  # starts the name by which a request refers to an upload
_LONGEST_NAME = 200
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9._-]")


class Upload:
    """A file being uploaded. It is named by its content's hash, so a repeat is stored once."""

    def __init__(self, file: IO[bytes], name: str, largest: int, storage: Storage) -> None:
        self._file = file
        self._name = name
        self._largest = largest
        self._storage = storage
        self._digest = hashlib.sha256()
        self.size = 0

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > self._largest:
            raise TooLargeError(
                f"The upload is larger than {self._largest:,} bytes. Compress it, or start the "
                "server with a higher --max-upload."
            )
        self._digest.update(chunk)
        self._file.write(chunk)

    def keep(self) -> str:
        """Put the finished upload in the store, and return the name by which a request finds it."""
        if not self.size:
            raise InputError(f"The upload {self._name} is empty. Send its content as `chunk`.")
        self._file.close()
        name = f"{self._digest.hexdigest()[:32]}/{self._name}"
        folder = self._storage.uploads
        self._storage.clear_older(folder, KEPT_DAYS * DAY)
        self._storage.write(f"{folder}/{name}", Path(self._file.name))
        return f"{_PREFIX}{name}"


class DataFiles:
    def __init__(self, settings: Settings) -> None:
        self._storage = Store(settings.store).storage
        self._allowed = [folder.resolve() for folder in settings.data_folders]
        self._largest = settings.largest_upload

    @contextmanager
    def receiving(self, name: str) -> Iterator[Upload]:
        """Receive an upload into a temporary file. Nothing remains unless `keep` is called."""
        if not name.strip(".") or len(name) > _LONGEST_NAME or "/" in name or "\\" in name:
            raise InputError("name must be a file's name without a folder, such as orders.csv.")
        partial = self._storage.local / self._storage.uploads / f"{uuid.uuid4().hex}.partial"
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield Upload(file, _NOT_IN_NAMES.sub("_", name), self._largest, self._storage)
        except OSError as error:
            raise StoreError(f"Cannot store the upload: {error.strerror}.") from error
        finally:
            with suppress(OSError):
                partial.unlink()

    def find(self, field: str, location: str) -> Path | str:
        """Resolve a request's `location` to an upload in the store, or to an allowed local path.

        A local file is returned as a `Path`, so that no data source takes it for a URL or a
        pattern. `field` names the request's field in errors.
        """
        if not location:
            raise InputError(f"{field} is empty. Give what Upload returned, or an allowed path.")
        if location.startswith(_PREFIX):
            return self._upload(field, location.removeprefix(_PREFIX))
        return self._allowed_path(field, location)

    def _upload(self, field: str, name: str) -> Path | str:
        key = f"{self._storage.uploads}/{name}"
        if key not in self._storage.times(self._storage.uploads):
            raise NotFoundError(f"{field} names no upload; they last {KEPT_DAYS} days. Upload it.")
        return self._storage.address(key)

    def _allowed_path(self, field: str, location: str) -> Path:
        is_inside = False
        for folder in self._allowed:
            with suppress(OSError, RuntimeError, ValueError):  # too long, a loop of links, a NUL
                path = (folder / location).resolve()
                if path.is_relative_to(folder):
                    is_inside = True
                    if path.is_file() or path.is_dir():
                        return path
        if is_inside:
            raise NotFoundError(f"{field} names no file in the allowed folders. Check the path.")
        raise InputError(
            f"{field} is neither an upload nor under a folder that the server may read. Upload the "
            "file, or start the server with --allow-data DIR."
        )
