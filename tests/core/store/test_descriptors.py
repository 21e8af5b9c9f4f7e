"""A loaded version holds no file open, and a shortage of descriptors is no damage."""

import gc
import resource

import numpy as np
import psutil
import pytest

from nearkin.errors import UnavailableError
from nearkin.plugin.registry import Registry
from nearkin.store.codec import decode
from nearkin.store.store import Store
from nearkin.store.version import verify
from servers import publish, trained


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float16).reshape(2, 3),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.empty((0, 4), np.float32),
        np.array(True),
    ],
    ids=["rows", "columns", "empty", "scalar"],
)
def test_a_stored_array_is_read_as_it_was_written_and_holds_no_descriptor(tmp_path, array):
    np.save(tmp_path / "0.npy", array)
    read = decode({"$array": "0.npy"}, np.typing.NDArray[np.generic], tmp_path)
    gc.collect()
    np.testing.assert_array_equal(read, array, strict=True)
    assert not read.flags.writeable
    assert read.flags.aligned
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_a_version_that_cannot_be_opened_for_want_of_descriptors_is_not_called_damaged(tmp_path):
    publish(tmp_path, trained())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)

    def verify_without_descriptors(folder, title):
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            verify(folder, title)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    stored = Store(tmp_path).model()
    with pytest.raises(UnavailableError, match=r"Version 1 .* cannot be read: Too many open files"):
        stored.read(1, verify_without_descriptors)
    assert stored.load(Registry()).recommend("u1").items
