"""Objects in S3, or in a service like it. No error shows a credential."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from obstore import exceptions
from obstore.store import S3Store

from nearkin.errors import InputError, NearkinError, StoreError, UnavailableError

_URL = re.compile(r"s3://([\w.-]+)(?:/(.*))?", re.ASCII | re.IGNORECASE)
_CREDENTIALS = (
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
    {"AWS_METADATA_ENDPOINT"},
)
_REFUSED = exceptions.AlreadyExistsError, exceptions.PreconditionError


class Tagged(NamedTuple):
    content: bytes
    tag: str  # changes with the content


class Bucket:
    """The objects below `s3://BUCKET/PREFIX`. Keys are relative to that."""

    def __init__(self, url: str) -> None:
        if (parts := _URL.fullmatch(url)) is None:
            raise InputError(
                "A bucket is named as s3://BUCKET/PATH. Its keys go in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and its service in AWS_ENDPOINT_URL."
            )
        require_credentials(os.environ)
        self.url, self._name, self._has_conditions = url.rstrip("/"), parts[1], False
        with self._explaining():
            self._quick = _client(parts, 3, timeout="5s")  # for what a server keeps asking
            self._patient = _client(parts, 10, timeout="1d", read_timeout="60s")
        config = self._quick.config
        self.endpoint = str(config.get("aws_endpoint_url_s3") or config.get("endpoint") or "")

    def read(self, key: str, known: Tagged | None = None) -> Tagged | None:
        """A small object, if it exists. What is `known` is not sent again."""
        try:
            with self._explaining(exceptions.NotModifiedError):
                found = self._quick.get(key, options={"if_none_match": known.tag} if known else {})
                tag = str(found.meta["e_tag"])
                return Tagged(bytes(found.bytes()), tag)
        except exceptions.NotModifiedError:
            return known
        except FileNotFoundError:
            return None

    def write(self, key: str, content: bytes | Path) -> None:
        with self._explaining():
            self._patient.put(key, content)

    def swap(self, key: str, old: Tagged | None, content: bytes) -> bool:
        """Write only if the object is as it was read. A write whose reply got lost says False."""
        if not self._has_conditions:
            self._require_conditions()
        return self._put_if(key, old, content)

    def download(self, key: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining():
            chunks = self._patient.get(key).stream()
            with path.open("wb") as file:
                file.writelines(chunks)

    def times(self, prefix: str) -> dict[str, float]:
        """When each object below a folder was written."""
        with self._explaining():
            listed = self._quick.list(prefix or None).collect()
        return {one["path"]: one["last_modified"].timestamp() for one in listed}

    def folders(self) -> list[str]:
        with self._explaining():
            return list(self._quick.list_with_delimiter()["common_prefixes"])

    def remove(self, keys: Iterable[str]) -> None:
        with self._explaining():
            self._patient.delete(list(keys))

    def _put_if(self, key: str, old: Tagged | None, content: bytes) -> bool:
        with suppress(*_REFUSED), self._explaining(*_REFUSED):
            self._patient.put(key, content, mode={"e_tag": old.tag} if old else "create")
            return True
        return False

    def _require_conditions(self) -> None:
        """Some services ignore them, and would let one writer undo another's change."""
        self.write(key := f".trials/{uuid.uuid4().hex}", b"first")
        try:
            if any(self._put_if(key, old, b"next") for old in (None, Tagged(b"", '"another"'))):
                raise self._lacks_conditions()
        finally:
            with suppress(NearkinError):
                self.remove([key])
        self._has_conditions = True

    @contextmanager
    def _explaining(self, *expected: type[Exception]) -> Iterator[None]:
        """Only the code of a reply is passed on: its text can quote the request's signed parts."""
        try:
            yield
        except expected:
            raise
        except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
            text = str(error).partition("\n\nDebug source")[0]
            if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in text:
                raise
            if isinstance(error, ValueError) or "Error parsing Path" in text:
                raise InputError(f"{self.url} cannot be used: {text}.") from None
            raise self._explained(text) from None

    def _explained(self, text: str) -> NearkinError:
        status = _found(r"status code: (\d+)", text)
        code = _found(r"<Code>(\w+)</Code>", text) or f"status {status}"
        if code == "NoSuchBucket":
            return InputError(f"There is no bucket {self._name}. Create it, or check the name.")
        if status == "501":
            return self._lacks_conditions()
        if status in ("401", "403") or "Token" in code:
            return InputError(
                f"{self.url} refuses these credentials: {code}. Check AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete there."
            )
        if status in ("400", "404", "405") or "redirect" in text:
            cause = code if status else "a redirect"
            return InputError(
                f"{self.url} answers with {cause}. Check AWS_REGION and AWS_ENDPOINT_URL."
            )
        cause = code if status else text.rpartition("HTTP error: ")[2].partition("\n")[0]
        return UnavailableError(
            f"{self.url} cannot be reached, or broke off: {cause}. Check the service and "
            "AWS_ENDPOINT_URL, and try again."
        )

    def _lacks_conditions(self) -> StoreError:
        return StoreError(
            f"The service of {self.url} has no conditional writes (If-Match and If-None-Match), "
            "so writers could undo each other's changes. Upgrade it, or use another."
        )


def require_credentials(variables: Mapping[str, str]) -> None:
    """Without any, obstore would ask a cloud's metadata address, and wait for it elsewhere."""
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


def _client(parts: re.Match[str], seconds_of_retries: int, **timeouts: str) -> S3Store:
    options: Any = {"allow_http": True, "connect_timeout": "2s", **timeouts}
    return S3Store(
        parts[1],
        prefix=(parts[2] or "").strip("/") or None,
        client_options=options,
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=seconds_of_retries)},
    )


def _found(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text)) else ""
