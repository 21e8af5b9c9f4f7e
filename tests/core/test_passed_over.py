"""An error that is caught hides no loss, and lets nothing bad through."""

from pathlib import Path

import pyarrow as pa
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin.errors import StoreError
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import Recipe

BROKEN_SIGNALS = """
import nearkin

@nearkin.hookimpl
def signals():
    import a_library_that_is_gone
"""


def test_a_damaged_state_is_served_past_but_not_written_over(tmp_path):
    model = nearkin.train(planted(), Svd())
    for _ in range(3):
        nearkin.save(model, tmp_path)
    state = tmp_path / "default/state.json"
    state.write_text(state.read_text()[:-2])
    damaged = state.read_text()
    stored = Store(tmp_path).model()
    with pytest.raises(StoreError, match=r"state\.json is damaged"):
        stored.prune(1)
    assert (stored.live(), stored.versions(), state.read_text()) == (3, [1, 2, 3], damaged)


def test_a_cache_that_cannot_note_a_rollback_forgets_the_version_before_it(bucket):
    model = nearkin.train(planted(), Svd())
    stored = Store(bucket.url).model()
    for _ in range(2):
        nearkin.save(model, bucket.url)
        stored.load(Registry())
    assert stored.last_seen().live() == 2
    stored.rollback()
    (stored.folder / ".served.json.partial").mkdir()
    stored.load(Registry())
    assert stored.last_seen().live() != 2


def test_a_version_names_a_signal_plugin_that_did_not_load(tmp_path):
    plugin = Path(tmp_path, "signals.py")
    plugin.write_text(BROKEN_SIGNALS)
    job = Job(planted(), recipe=Recipe(Svd()))
    manifest = run_job(job, Store(tmp_path).model(), Registry([plugin])).manifest
    assert any("a_library_that_is_gone" in warning for warning in manifest.warnings)


def test_a_column_of_the_items_table_that_cannot_be_read_is_named():
    ids = [f"i{number}" for number in range(120)]
    nested = {"sizes": [[{"eu": 42}]] * 120, "grid": [[[1, 2], [3]]] * 120}
    items = pa.table({"item": ids, "title": ids} | nested)
    model = nearkin.train(planted(), Svd(), items=items)
    assert "sizes.eu" in model.trained.catalog.attributes.column_names
    assert any("left out: grid." in warning for warning in model.manifest.warnings)
