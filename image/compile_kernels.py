"""Fills numba's cache with every kernel that a server needs: compile_kernels.py STORE.zip...

A kernel is compiled for the types of a model's arrays. The stores that the tests pin hold every
kind of model, so warming each of their models compiles them all.
"""

import shutil
import sys
import tempfile

import nearkin
from nearkin.pipeline.warming import warm
from nearkin.store.store import Store


def warm_models(archive: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(archive, folder)
        for stored in Store(folder).models():
            warm(nearkin.load(folder, stored.name).recommender)


if __name__ == "__main__":
    for archive in sys.argv[1:]:
        warm_models(archive)
