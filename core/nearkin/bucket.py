"""A client for S3 and compatible services, with retries and conditional writes.

Failures become nearkin's own errors, whose messages never show a credential.
"""

import math
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from nearkin.errors import InputError, NearkinError, StoreError, UnavailableError

T = TypeVar("T")

SECONDS_OF_RETRIES = 3.0  # for a request that somebody waits for
SECONDS_OF_PATIENT_RETRIES = 60.0  # for a transfer, and for whatever would lose work by failing
_FIRST_PAUSE = 0.1  # seconds before the first retry; each later pause doubles
_LONGEST_PAUSE = 5.0
_SMALLEST_PART = 5 << 20  # bytes; this and the next are S3's limits for an upload
_MOST_PARTS = 10_000

_URL = re.compile(r"s3://([\w.-]+)(?:/(.*))?", re.ASCII | re.IGNORECASE)
# Each set of variables is one way to give credentials.
_CREDENTIALS = (
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
    {"AWS_METADATA_ENDPOINT"},
)
_CONDITION_FAILED = exceptions.AlreadyExistsError, exceptions.PreconditionError


_is_patient = ContextVar("is_patient", default=False)


class Tagged(NamedTuple):
    content: bytes
    tag: str  # the ETag, which changes with the content


class ListedObject(NamedTuple):
    size: int
    written: float  # seconds since 1970


@contextmanager
def patiently() -> Iterator[None]:
    """Inside, this thread's small requests wait out an outage for as long as a transfer does."""
    token = _is_patient.set(True)
    try:
        yield
    finally:
        _is_patient.reset(token)


class Bucket:
    """The objects below `s3://BUCKET/PREFIX`. Keys are relative to that."""

    def __init__(self, url: str) -> None:
        parts = _URL.fullmatch(url)
        if parts is None:
            raise InputError(
                "A bucket is named as s3://BUCKET/PATH. Its keys go in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and its service in AWS_ENDPOINT_URL."
            )
        require_credentials(os.environ)
        self.url = url.rstrip("/")
        self._name = parts[1]
        self._conditions_checked = False
        with self._explaining():
            self._quick = _client(parts, {"max_retries": 0}, timeout="5s")
            # For downloads and writes, which may be slow. obstore's own retries repeat one part of
            # a transfer, and not the whole.
            self._transfers = _client(parts, None, timeout="1d", read_timeout="60s")
        config = self._quick.config
        self.endpoint = str(config.get("aws_endpoint_url_s3") or config.get("endpoint") or "")

    def read(self, key: str, known: Tagged | None = None) -> Tagged | None:
        """Read a small object, or None if it is missing. An unchanged `known` is not refetched."""

        def get() -> Tagged | None:
            try:
                found = self._quick.get(key, options={"if_none_match": known.tag} if known else {})
            except exceptions.NotModifiedError:
                return known
            tag = str(found.meta["e_tag"])
            return Tagged(bytes(found.bytes()), tag)

        try:
            return self._retrying(get)
        except FileNotFoundError:
            return None

    def write(self, key: str, content: bytes | Path) -> None:
        if isinstance(content, bytes):
            self._retrying(lambda: self._transfers.put(key, content))
            return
        part = max(_SMALLEST_PART, math.ceil(content.stat().st_size / _MOST_PARTS))
        with patiently():
            self._retrying(lambda: self._transfers.put(key, content, chunk_size=part))

    def swap(self, key: str, old: Tagged | None, content: bytes) -> bool:
        """Compare and swap: write only if the object is still `old`, or absent if that is None.

        Returns whether it wrote. A write whose reply was lost also returns False.
        """
        if not self._conditions_checked:
            self._require_conditions()
        return self._put_if(key, old, content)

    def download(self, key: str, path: Path) -> None:
        def get() -> None:
            chunks = self._transfers.get(key).stream()
            with path.open("wb") as file:
                file.writelines(chunks)

        path.parent.mkdir(parents=True, exist_ok=True)
        with patiently():
            self._retrying(get)

    def objects(self, prefix: str) -> dict[str, ListedObject]:
        """The objects under a prefix, without the empty markers of non-empty folders."""
        listing = self._retrying(lambda: self._quick.list(prefix or None).collect())
        found = {
            entry["path"]: ListedObject(entry["size"], entry["last_modified"].timestamp())
            for entry in listing
        }
        folders = {str(folder) for key in found for folder in PurePosixPath(key).parents}
        folders.add(prefix)
        return {key: listed for key, listed in found.items() if listed.size or key not in folders}

    def folders(self) -> list[str]:
        return list(self._retrying(self._quick.list_with_delimiter)["common_prefixes"])

    def remove(self, keys: Iterable[str]) -> None:
        listed = list(keys)
        self._retrying(lambda: self._transfers.delete(listed))

    def _put_if(self, key: str, old: Tagged | None, content: bytes) -> bool:
        def put() -> bool:
            try:
                self._transfers.put(key, content, mode={"e_tag": old.tag} if old else "create")
            except _CONDITION_FAILED:
                return False
            return True

        return self._retrying(put)

    def _retrying(self, request: Callable[[], T]) -> T:
        """Retry with backoff while the service is unavailable. obstore gives up too soon."""
        _refuse_a_fork()
        started = time.monotonic()
        deadline = None
        pause = _FIRST_PAUSE
        while True:
            try:
                with self._explaining():
                    return request()
            except UnavailableError:
                now = time.monotonic()
                if deadline is None and _is_patient.get():
                    deadline = now + SECONDS_OF_PATIENT_RETRIES  # a transfer may have run for long
                elif deadline is None:
                    deadline = started + SECONDS_OF_RETRIES
                if now >= deadline:
                    raise
                time.sleep(min(pause, deadline - now))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _require_conditions(self) -> None:
        """Check on a trial object that the service honours conditional writes.

        Some services ignore the conditions, and would let one writer undo another's change.
        """
        key = f".trials/{uuid.uuid4().hex}"
        self.write(key, b"first")
        try:
            # Both conditions are false: the object exists, and it has another tag.
            if any(self._put_if(key, old, b"next") for old in (None, Tagged(b"", '"another"'))):
                raise self._no_conditions_error()
        finally:
            with suppress(NearkinError):
                self.remove([key])
        self._conditions_checked = True

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Translate obstore's errors into nearkin's.

        Only the code of a reply is passed on, since its text can quote the request's signed parts.
        """
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            text = str(error).partition("\n\nDebug source")[0]
            if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in text:
                raise
            if "object with invalid path" in text:
                raise self._unusable_key_error(text) from None
            if isinstance(error, ValueError) or "Error parsing Path" in text:
                raise InputError(f"{self.url} cannot be used: {text}.") from None
            raise self._error_for(text) from None

    def _error_for(self, text: str) -> NearkinError:
        """The error, with its remedy, for the text of one of obstore's failures."""
        status = _first_group(r"status code: (\d+)", text)
        code = _first_group(r"<Code>(\w+)</Code>", text) or f"status {status}"
        if code == "NoSuchBucket":
            return InputError(f"There is no bucket {self._name}. Create it, or check the name.")
        if status == "501":
            return self._no_conditions_error()
        if status in ("401", "403") or "Token" in code:
            return InputError(
                f"{self.url} refuses these credentials: {code}. Check AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete there."
            )
        is_mistake = status in ("400", "404", "405") and code != "RequestTimeout"
        if is_mistake or "redirect" in text:
            cause = code if status else "a redirect"
            return InputError(
                f"{self.url} answers with {cause}. Check AWS_REGION and AWS_ENDPOINT_URL."
            )
        cause = code if status else text.rpartition("HTTP error: ")[2].partition("\n")[0]
        return UnavailableError(
            f"{self.url} cannot be reached, or broke off: {cause}. Check the service and "
            "AWS_ENDPOINT_URL, and try again."
        )

    def _unusable_key_error(self, text: str) -> InputError:
        key = _first_group(r'"(.*)"', text)
        return InputError(
            f"The bucket {self._name} cannot be listed past the key {key!r}. Rename or remove it: "
            "a key may have no //, no folder named . or .., and no control character."
        )

    def _no_conditions_error(self) -> StoreError:
        return StoreError(
            f"The service of {self.url} has no conditional writes (If-Match and If-None-Match), "
            "so writers could undo each other's changes. Upgrade it, or use another."
        )


def require_credentials(variables: Mapping[str, str]) -> None:
    """Refuse missing or malformed AWS settings.

    Without credentials, obstore would ask a cloud's metadata address, and outside that cloud would
    wait for an answer.
    """
    given = {name for name, value in variables.items() if value.strip()}
    if not any(names <= given for names in _CREDENTIALS):
        raise InputError(
            "A bucket needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for "
            "the role of an EC2 instance, set AWS_METADATA_ENDPOINT to its metadata service."
        )
    for name in "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN":
        if not re.fullmatch(r"[!-~]*", variables.get(name, "")):
            raise InputError(f"{name} has a space, a line's end or a stray character. Remove it.")
    for name in "AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
        if name in variables and not re.fullmatch(r"https?://[^\s@]+", variables[name]):
            raise InputError(f"{name} must look like https://HOST or http://HOST:PORT.")


def _client(parts: re.Match[str], retries: Any, **timeouts: str) -> S3Store:
    options: Any = {"allow_http": True, "connect_timeout": "2s", **timeouts}
    prefix = (parts[2] or "").strip("/") or None
    return S3Store(parts[1], prefix=prefix, client_options=options, retry_config=retries)


def _refuse_a_fork() -> None:
    """Raise in a forked child, which lacks obstore's threads and would wait for them for ever."""
    if _first_process() != os.getpid():
        raise InputError(
            "A bucket cannot be used in a process that was forked after its parent had used one. "
            'Start the process with multiprocessing.get_context("spawn").'
        )


@cache
def _first_process() -> int:
    return os.getpid()


def _first_group(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else ""
