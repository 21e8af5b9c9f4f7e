import pytest

import nearkin
from logs import planted, write_csv
from nearkin import InputError, ReadOptions
from nearkin.jobs.gate import Gate
from nearkin.jobs.job import Job
from nearkin.jobs.job_file import read_job_file
from nearkin.plugin.registry import Registry
from nearkin.training.recipe import PluginChoice, Recipe

WHOLE = """
data = "orders.csv"
items = "postgresql://shop:${PASSWORD}@db/shop"
store = "../models"
model = "shop"
seed = 3
include-seen = true
skip_unchanged = true
keep = 9
index = "hnsw"

[reading]
user = 2
event_weight = { view = 1, buy = 5 }

[[transforms]]
name = "min-counts"

[method]
spectral.trend = 0.5
dim = 8

[gate]
max_shrink = 0.5
"""


def read(folder, text):
    (folder / "job.toml").write_text(text)
    file = read_job_file(folder / "job.toml")
    file.check(Registry())
    return file


def test_a_file_becomes_a_job_with_paths_from_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "s3cret")
    file = read(tmp_path, WHOLE)
    method = PluginChoice("auto", {"spectral.trend": 0.5, "dim": 8})
    assert (file.store, file.model) == (str(tmp_path / "../models"), "shop")
    assert file.job == Job(
        str(tmp_path / "orders.csv"),
        ReadOptions(user="2", event_weight={"view": 1, "buy": 5}),
        "postgresql://shop:s3cret@db/shop",
        Recipe(
            method, (PluginChoice("min-counts"),), PluginChoice("hnsw"), include_seen=True, seed=3
        ),
        gate=Gate(max_shrink=0.5),
        skip_unchanged=True,
        keep=9,
    )


@pytest.mark.parametrize("data", ["log.csv", "*.csv"])
def test_the_files_own_folder_is_never_taken_for_a_pattern(tmp_path, data):
    (folder := tmp_path / "jobs [old]").mkdir()
    write_csv(planted(users=10), folder / "log.csv")
    assert len(nearkin.read(read(folder, f"data = '{data}'").job.data)) == 150


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("data = ", "job.toml is not TOML: .*line 1|end of document"),
        ("methd = 'als'", "no key methd. Did you mean method"),
        ("[gates]", "no key gates. Did you mean gate"),
        ("seed = -1", "seed takes a whole number, at least 0"),
        ("data = ['a', 'b']", "data takes text"),
        ("data = '${NO_SUCH_VARIABLE}'", "at data: The environment variable NO_SUCH_VARIABLE"),
        ("model = '../x'", "at model: .* cannot be a model's name"),
        ("reading = 3", "at reading: It must be a table"),
        ("[reading]\nusr = 'a'", "at reading: .* usr. Did you mean user"),
        ("[gate]\nmax_shrink = 20", "at gate: The option max_shrink takes .* at most 1"),
        ("method = 'spectrl'", "at method: .* Did you mean spectral"),
        ("[method]\nname = 'spectral'\ndim = 'many'", "at method: The option dim takes"),
        ("[index]\nlinks = 3", "at index: It needs a name"),
        ("[index]\nname = 'hnsw'\nlink = 3", "at index: .* Did you mean links"),
        ("[transforms]\nname = 'min-counts'", r"start each with \[\[transforms\]\]"),
        ("transforms = ['min-counts', 'nope']", r"at transforms\[2\]: There is no transform nope"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, text)
