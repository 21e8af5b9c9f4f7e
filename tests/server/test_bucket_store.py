"""Servers that share only a bucket and an event log."""

import pytest

from logs import planted, write_csv
from nearkin import InputError
from nearkin_proto.messages import event, item
from nearkin_proto.v1.recommender_pb2 import SOURCE_TRAINED
from nearkin_server.training.records import JobRecords
from servers import eventually, ids, publish, refused, serving, trained
from web import fetch


@pytest.fixture
def replica(bucket, postgres_url, monkeypatch):
    """Starts a server with the cache of this name."""

    def replica(name, **settings):
        monkeypatch.setenv("NEARKIN_CACHE", str(bucket.cache / name))
        return serving(bucket.url, events=postgres_url, **settings)

    return replica


def test_replicas_share_uploads_jobs_versions_and_rollbacks(replica, tmp_path):
    log = write_csv(planted(), tmp_path / "log.csv")
    with replica("one") as one, replica("other") as other:
        job = other.train(one.upload(log), "popular")
        assert one.get_job(job.id) == job
        eventually(lambda: one.list_models()[0].serving == 1)
        assert one.recommend("u1") == other.recommend("u1")
        with refused("NOT_FOUND", "no upload"):
            one.train("upload:../default/state.json")


def test_replicas_serve_through_an_outage_and_a_restart_and_then_follow_again(replica, bucket):
    publish(bucket.url, trained())
    with replica("one") as one:
        publish(bucket.url, trained(seed=1))
        eventually(lambda: one.recommend("u1").version == 2)
        first, second, *_ = ids(one.recommend("u1"))
        bucket.relay.cut()
        one.upsert_items([item(first, hidden=True)])
        assert ids(one.recommend("u1"))[0] == second
        with refused("UNAVAILABLE", "cannot be reached"):
            one.rollback()
    with replica("one", http_port=0) as again, replica("other") as other:
        assert (again.recommend("u1").version, ids(again.recommend("u1"))[0]) == (2, second)
        again.record_events([event("u1", second)])
        assert second not in ids(again.recommend("u1"))
        assert fetch(f"{again.url}/readyz").status == 503
        assert fetch(f"{again.url}/metrics").status == 200
        with refused("UNAVAILABLE"):
            other.recommend("u1")
        bucket.relay.mend()
        assert again.rollback().serving == 1
        eventually(lambda: other.list_models()[0].serving == 1)
        eventually(lambda: fetch(f"{again.url}/readyz").status == 200)


def test_one_replica_keeps_the_schedule_with_data_from_the_bucket(replica, bucket, tmp_path):
    publish(bucket.url, trained())
    bucket.objects.put("exports/log.csv", write_csv(planted(), tmp_path / "log.csv"))
    (job_file := tmp_path / "job.toml").write_text(
        f'data = "{bucket.url}/exports"\nthreads = 1\n[method]\nname = "spectral"\ndim = 8\n'
        "[gate]\nkeep_attributes = false"
    )
    settings = {"job_file": job_file, "retrain_after": 3}
    with replica("one", **settings) as one, replica("other", **settings) as other:
        one.record_events([event("newcomer", f"i{number}") for number in (1, 7, 13)])
        eventually(lambda: other.recommend("newcomer").source == SOURCE_TRAINED)
    assert len(JobRecords(bucket.url).all()) == 1


def test_a_server_does_not_start_without_an_event_log_or_with_wrong_keys(bucket, monkeypatch):
    with pytest.raises(InputError, match="--events"), serving(bucket.url):
        pass
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    events = f"sqlite:///{bucket.cache}/events.sqlite"
    with pytest.raises(InputError, match="credentials"), serving(bucket.url, events=events):
        pass
