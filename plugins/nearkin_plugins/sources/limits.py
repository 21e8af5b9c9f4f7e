"""Size limits on the data that the sources read. Each lies well above what real exports need."""

from nearkin import require_memory

LINE_BYTES = 16 * 2**20  # of one line of text, or one JSON record
ID_BYTES = 1024
COLUMNS = 4096
NESTING = 32  # levels of a JSON or XML record
SHEET_CELLS = 100_000_000  # of a workbook's sheet, the empty ones included

# A compressed file may unpack to this size, or to `_PACKING_RATIO` times its own if that is more.
_ALWAYS_UNPACKED_BYTES = 2**28
_PACKING_RATIO = 200
_BYTES_A_ROW = 48  # at the least: long ids and further columns take more


def unpacked_bytes(packed_bytes: int) -> int:
    """The limit on a file's decompressed size. Real logs compress 3 to 30 times."""
    return max(_ALWAYS_UNPACKED_BYTES, _PACKING_RATIO * packed_bytes)


def require_memory_for_rows(origin: str, rows: int) -> None:
    """Raise an error if the memory available is too small to read this many rows."""
    remedy = (
        "Export fewer events, such as those of the last year, or use a larger machine, or several."
    )
    require_memory(rows * _BYTES_A_ROW, f"Reading the {rows:,} rows of {origin}", remedy)
