import gzip
from pathlib import Path

import pytest

from mishaps import no_room


@pytest.mark.parametrize(
    "data",
    [["log.csv.gz"], ["log.csv", "--encoding", "cp1252"], ["log.csv", "--items", "log.csv.gz"]],
)
def test_a_full_temporary_folder_is_not_blamed_on_the_data(run, data):
    Path("log.csv.gz").write_bytes(gzip.compress(Path("log.csv").read_bytes()))
    with no_room():
        error = run("train", *data, "--method", "popular", status=1)
    assert "temporary folder" in error
    assert "File too large" in error


def test_a_full_disk_is_not_blamed_on_the_name_of_the_output(run):
    run("train", "log.csv", "--method", "popular")
    with no_room():
        assert "File too large" in run("recommend", "--all", "--output", "lists.csv", status=1)
