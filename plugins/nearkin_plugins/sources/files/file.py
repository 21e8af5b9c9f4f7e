"""One input file: decompression, decoding to UTF-8, and reading lines within size limits.

The reader of each format takes a `File`. A file that needs converting is copied into a scratch
folder, and keeps its original name for error messages.
"""

import bz2
import codecs
import glob
import gzip
import lzma
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearkin import InputError
from nearkin_plugins.sources import engine, limits

# By the magic bytes that start a gzip, bzip2, xz or Zstandard file.
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(str(path), compression="zstd"),
}
# How text starts in the encodings of several bytes a character: a byte-order mark, or NUL bytes.
_WIDE_STARTS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"([^\0]\0){3}",
    "utf-16-be": rb"(\0[^\0]){3}",
}
_USUAL_ENCODINGS = (
    "cp1252 for Western European languages, cp1250 for Central European ones, cp1251 for "
    "Cyrillic, cp932 for Japanese, gb18030 for Chinese, or cp949 for Korean"
)
_FOLDER_OR_HIDDEN = re.compile(r"/$|^__MACOSX/|(^|/)\.")  # among the members of a ZIP file
_SAMPLE_BYTES = 2**18
_UNPACKING_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class File:
    origin: str  # the file's name in messages
    path: Path
    scratch: Path  # a folder for copies, which lasts while the table is read

    def start(self) -> bytes:
        """The first bytes after any byte-order mark."""
        with self.path.open("rb") as stream:
            return stream.read(4096).removeprefix(codecs.BOM_UTF8)

    def has_byte_order_mark(self) -> bool:
        """Whether the file starts with a UTF-8 byte-order mark."""
        with self.path.open("rb") as stream:
            return stream.read(3) == codecs.BOM_UTF8

    def unpacked(self) -> "File":
        """A decompressed copy, or the file itself if it is uncompressed or a workbook."""
        start = self.start()
        try:
            for magic, unpack in _UNPACKERS.items():
                if re.match(magic, start):
                    return self._copy(unpack(self.path))
            return self._unzipped() if start.startswith(b"PK\3\4") else self
        except _UNPACKING_ERRORS as error:
            raise InputError(f"Cannot unpack {self.origin}: {error}. Copy it again.") from None

    def recoded(self, encoding: str | None) -> "File":
        """A UTF-8 copy decoded from `encoding`, or the file itself if `encoding` is None."""
        if encoding is None:
            return self
        copy = self._scratch_file()
        with self._text(encoding) as text, copy.path.open("w", encoding="utf-8") as out:
            shutil.copyfileobj(text, out)
        return copy

    def with_lines(self, lines: Iterable[str]) -> "File":
        """A file of the same origin that holds these lines."""
        copy = self._scratch_file()
        with copy.path.open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in lines)
        return copy

    def lines(self) -> Iterator[str]:
        """The lines of a UTF-8 file, each ending in a line feed whatever was written."""
        with self._text("utf-8-sig") as text:
            bounded_lines = iter(lambda: text.readline(limits.LINE_BYTES + 1), "")
            for number, line in enumerate(bounded_lines, 1):
                if len(line) > limits.LINE_BYTES:
                    raise self.long_line_error(f"Line {number:,}")
                if "\0" in line:
                    raise self._nul_error(number)
                yield line

    def top(self, rows: int) -> list[str]:
        """The first lines, up to `rows` that are not blank or comments, or about 256 KiB."""
        lines = []
        characters = 0
        for line in self.lines():
            lines.append(line)
            if line[0] not in "#%\n":
                rows -= 1
            characters += len(line)
            if not rows or characters > _SAMPLE_BYTES:
                break
        return lines

    def estimate_lines(self) -> int:
        """Estimate the number of lines from a sample at the end of the file."""
        size = self.path.stat().st_size
        with self.path.open("rb") as stream:
            stream.seek(max(0, size - _SAMPLE_BYTES))
            sample = stream.read()
        return len(sample.splitlines()) * size // max(len(sample), 1)

    def for_duckdb(self) -> str:
        """The arguments that make a DuckDB reader take this file as it is, whatever its name."""
        path = self.path.absolute()
        if "\\" in path.as_posix():  # in a pattern, DuckDB would take it for a slash
            path = self._scratch_file().path
            path.symlink_to(self.path.absolute())
        pattern = engine.literal(glob.escape(str(path)))
        return f"{pattern}, compression = 'uncompressed', hive_partitioning = false"

    def long_line_error(self, which: str) -> InputError:
        return InputError(
            f"{which} of {self.origin} is longer than the limit of {limits.LINE_BYTES >> 20} MiB. "
            "Give each event a line of its own."
        )

    def encoding_error(self, encoding: str = "UTF-8") -> InputError:
        wide = self._wide_encoding()
        if wide is not None and wide.upper() != encoding:
            return InputError(f"{self.origin} is {wide.upper()} text. Give --encoding {wide}.")
        return InputError(
            f"{self.origin} is not {encoding} text. If it is text, name its encoding with "
            f"--encoding: {_USUAL_ENCODINGS}. If not, export it as CSV or Parquet."
        )

    def _nul_error(self, line: int) -> InputError:
        if self._wide_encoding() is not None:
            return self.encoding_error()
        return InputError(
            f"Line {line:,} of {self.origin} holds a NUL byte, which text never does. If the file "
            "is damaged, export it again. If not, remove them: tr -d '\\000' < OLD > NEW"
        )

    def _wide_encoding(self) -> str | None:
        """Guess UTF-16 or UTF-32 from the byte-order mark or NUL bytes, for an error message."""
        start = self.start()
        return next((name for name, sign in _WIDE_STARTS.items() if re.match(sign, start)), None)

    @contextmanager
    def _text(self, encoding: str) -> Iterator[Any]:
        try:
            with self.path.open(encoding=encoding) as text:
                yield text
        except LookupError:
            raise InputError(
                f"There is no encoding {encoding}. Give --encoding a name such as cp1252."
            ) from None
        except UnicodeError:
            raise self.encoding_error(encoding.removesuffix("-sig").upper()) from None

    def _unzipped(self) -> "File":
        with zipfile.ZipFile(self.path) as archive:
            names = archive.namelist()
            self._check_size(sum(member.file_size for member in archive.infolist()))
            if "[Content_Types].xml" in names or "mimetype" in names:
                return self  # a workbook
            names = [name for name in names if not _FOLDER_OR_HIDDEN.search(name)]
            if len(names) != 1:
                raise InputError(
                    f"{self.origin} holds {len(names)} files ({', '.join(names[:10])}). "
                    "Unpack it, and name the one with the events."
                )
            return self._copy(archive.open(names[0]))

    def _copy(self, packed: Any) -> "File":
        copy = self._scratch_file()
        with packed, copy.path.open("wb") as out:
            while block := packed.read(2**20):
                out.write(block)
                self._check_size(out.tell())
        return copy

    def _check_size(self, size: int) -> None:
        limit = limits.unpacked_bytes(self.path.stat().st_size)
        if size > limit:
            raise InputError(
                f"{self.origin} unpacks to more than {limit >> 20:,} MiB, the limit for a file of "
                "its size. If it is sound, unpack it yourself."
            )

    def _scratch_file(self) -> "File":
        """A file of the same origin at a new scratch path, not yet created."""
        return replace(self, path=self.scratch / uuid.uuid4().hex)
