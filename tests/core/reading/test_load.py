import pytest

from logs import log_of
from nearkin import InputError, Reading, ReadOptions, Source
from nearkin.plugin.registry import Registry
from nearkin.reading.load import load

LOG = log_of(("a", "x"))


def registry_with(*names):
    class Avro(Source):
        def accepts(self, location):
            return str(location).endswith(".avro")

        def read(self, location, options):
            return Reading(LOG, self.name)

    registry = Registry()
    for name in names:
        registry.sources.add(name, type(name, (Avro,), {"name": name}), "formats 1.0")
    return registry


def test_interactions_pass_through():
    assert load(LOG, ReadOptions(), Registry()).interactions is LOG


def test_an_outside_source_goes_before_the_built_in_ones():
    assert load("log.avro", ReadOptions(), registry_with("mine")).origin == "mine"


def test_two_sources_for_one_location_need_a_choice():
    registry = registry_with("mine", "theirs")
    with pytest.raises(InputError, match=r"mine and theirs .* --format"):
        load("log.avro", ReadOptions(), registry)
    assert load("log.avro", ReadOptions(format="theirs"), registry).origin == "theirs"
