"""The commands with their data, their store and their output in a bucket."""

from pathlib import Path

import pytest


def test_a_model_goes_from_a_bucket_through_a_bucket_to_a_bucket(run, bucket, monkeypatch):
    bucket.objects.put("exports/a log.csv", Path("log.csv"))
    bucket.objects.put("exports/items.csv", b"item,title\ni1,Tent\n")
    monkeypatch.setenv("NEARKIN_STORE", f"{bucket.url}/store")
    data = f"{bucket.url}/exports/a log.csv", "--items", f"{bucket.url}/exports/items.csv"
    data += ("--items-partial",)
    for _ in range(3):
        assert f"live, in {bucket.url}/store" in run("train", *data, "--method=popular", "--force")
    assert "Version 2" in run("rollback")
    assert "Removed: none" in run("prune", "--keep", 1)
    run("upsert", "i2", "--hide")
    assert run("similar", "i1").startswith("Item i1 Tent")
    for place in "lists.csv", f"{bucket.url}/lists.csv":
        run("recommend", "--all", "--output", place)
    assert bucket.objects.get("lists.csv").bytes() == Path("lists.csv").read_bytes()
    assert ",i2," not in Path("lists.csv").read_text()
    assert {path.name for path in Path().iterdir()} == {"log.csv", "lists.csv"}


@pytest.mark.parametrize(
    ("where", "events"),
    [("logs", 7), ("logs/", 7), ("logs/*.csv", 3), ("logs/**/*.csv", 7), ("logs/?.csv", 3)],
)
def test_a_prefix_or_a_pattern_is_read_as_parts(run, bucket, where, events):
    parts = {"logs/a.csv": 1, "logs/b.csv": 2, "logs/old/c.csv": 4, "logs2/d.csv": 8}
    for key, rows in parts.items():
        bucket.objects.put(key, b"user,item\n" + b"ann,tent\n" * rows)
    bucket.objects.put("logs/_SUCCESS", b"done")
    assert f'"used": {events},' in run("inspect", f"{bucket.url}/{where}", "--json")


def test_mistakes_are_named_by_their_place_in_the_bucket(run, bucket, monkeypatch):
    bucket.objects.put("odd.csv", b"")
    assert f"{bucket.url}/odd.csv is empty" in run("inspect", f"{bucket.url}/odd.csv", status=2)
    for key in "delta/part.csv", "delta/_delta_log/0.json":
        bucket.objects.put(key, b"user,item\nann,tent\n")
    assert f"{bucket.url}/delta is a table of" in run("inspect", f"{bucket.url}/delta", status=2)
    assert "There is nothing at" in run("inspect", f"{bucket.url}/none.csv", status=2)
    assert "no bucket absent" in run("inspect", "s3://absent/log.csv", status=2)
    run("train", "log.csv", "--method=popular")
    assert "no bucket absent" in run("similar", "--all", "--output=s3://absent/a.csv", status=2)
    monkeypatch.delenv("NEARKIN_EVENTS")
    before = [one["path"] for one in bucket.objects.list().collect()]
    assert "--events" in run("train", "log.csv", "--store", bucket.url, status=2)
    assert [one["path"] for one in bucket.objects.list().collect()] == before
