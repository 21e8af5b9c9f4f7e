"""Reading made-up exports in the tests."""

import pytest

from logs import rows_of
from nearkin import InputError, ReadOptions
from nearkin.plugin.registry import Registry
from nearkin.reading.load import load, load_items

REGISTRY = Registry()


def reading_of(data, **options):
    return load(data, ReadOptions(**options), REGISTRY)


def rows_in(data, **options):
    return rows_of(reading_of(data, **options).interactions)


def refusal_of(data, **options):
    with pytest.raises(InputError) as refusal:
        reading_of(data, **options)
    return str(refusal.value)


def items_in(data, **options):
    catalog = load_items(data, ReadOptions(**options), REGISTRY)
    return dict(zip(catalog.items, catalog.attributes.to_pylist(), strict=True))


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
