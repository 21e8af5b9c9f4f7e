import gc

from nearkin.machine import collect_rarely

pytest_plugins = ["buckets", "exports", "postgres"]
collect_rarely()


def pytest_collection_finish():
    """The tests and their libraries stay to the end, so no garbage collection need scan them."""
    gc.freeze()
