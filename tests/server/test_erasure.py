"""After the manual's steps, a deleted user's id is nowhere that nearkin has written to."""

import gzip
import io
import os
import subprocess
import tempfile
import time
import zipfile
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from logs import planted, write_csv
from nearkin.cli.app import main
from nearkin.store.store import Store
from nearkin_proto.messages import event
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR, SOURCE_TRAINED
from postgres import programs
from servers import eventually, publish, refused, serving, trained

USER = "erika.mustermann@example.com"
POPULAR = "--method=popular"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command beside `log.csv`, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_STORE", str(tmp_path / "store"))
    export = write_csv(planted(), tmp_path / "log.csv")
    with export.open("a") as file:
        file.writelines(f"{USER},i{6 * number},1\n" for number in range(8))

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert ended.value.code == status, printed
        return printed

    return run


@pytest.fixture(params=["folder and SQLite", "bucket and PostgreSQL"])
def site(request, run, tmp_path, monkeypatch):
    """A store with its log, and a way to list each place in which the user's id is found."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    site = SimpleNamespace(store=tmp_path / "store", events=None, caches=tmp_path / "caches")
    bucket = None
    if "bucket" in request.param:
        bucket = request.getfixturevalue("bucket")
        site.store = bucket.url
        site.events = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("NEARKIN_STORE", site.store)
        monkeypatch.setenv("NEARKIN_EVENTS", site.events)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def contents():
        for folder in tmp_path / "store", site.caches, temporary:
            yield from files_below(folder)
        if bucket:
            for listed in bucket.objects.list().collect():
                yield listed["path"], bytes(bucket.objects.get(listed["path"]).bytes())
            yield "pg_dump", pg_dump(site.events)

    site.traces = lambda: [name for name, content in contents() if names_the_user(name, content)]
    site.go_to = lambda machine: monkeypatch.setenv("NEARKIN_CACHE", str(site.caches / machine))
    return site


def files_below(folder):
    """Read by another process, as closing a file here would end this process's SQLite locks."""
    for parent, _, names in os.walk(folder):
        paths = [os.path.join(parent, name) for name in names]  # noqa: PTH118
        for path in paths:
            if ".sqlite" in path:
                yield path, subprocess.run(["cat", path], capture_output=True, check=False).stdout
                continue
            try:
                with open(path, "rb") as file:  # noqa: PTH123
                    yield path, file.read()
            except FileNotFoundError:  # a server has just removed it
                continue


def pg_dump(url):
    command = [programs() / "pg_dump", url.replace("+psycopg", "")]
    return subprocess.run(command, capture_output=True, check=True).stdout


def names_the_user(name, content):
    if content.startswith(b"PAR1"):
        content += str(pq.read_table(io.BytesIO(content)).to_pydict()).encode()
    elif content.startswith(b"\x1f\x8b"):
        content += gzip.decompress(content)
    elif content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return any(names_the_user(part, archive.read(part)) for part in archive.namelist())
    spellings = USER.encode(), USER.encode("utf-32-le")  # the latter is NumPy's
    return USER in name or any(spelling in content for spelling in spellings)


def leave_a_killed_job(stored):
    """Its checkpoint, and the files of the version that it was storing."""
    with pytest.raises(KeyboardInterrupt), stored.checkpoints("killed") as folder:  # noqa: PT012
        (folder / "fit.npz").write_text(USER)
        raise KeyboardInterrupt
    unfinished = "staging" if stored.storage.root else "versions"
    stored.storage.write(f"default/{unfinished}/unfinished/users.parquet", USER.encode())


def test_a_deleted_user_is_nowhere_after_the_steps_nor_after_a_restore_or_a_resent_batch(
    site, run, tmp_path
):
    batch = [event(USER, f"i{number}", id=f"order-{number}") for number in (1, 2)]
    train = "train", "log.csv", "--method=spectral", "--set=dim=8", "--skip-unchanged"
    upload = tmp_path / "log.csv.gz"
    upload.write_bytes(gzip.compress((tmp_path / "log.csv").read_bytes()))
    broken = tmp_path / "broken.csv"
    broken.write_text((tmp_path / "log.csv").read_text() + f"{USER},i1,1,a cell too many\n")

    def follow_the_steps():
        run(*train)
        site.go_to("server")
        leave_a_killed_job(Store(site.store).model())
        site.go_to("trainer")
        run("prune", "--deleted-users")
        deadline = time.monotonic() + 60  # a server clears its cache once it has looked
        while site.traces() and time.monotonic() < deadline:
            time.sleep(0.2)
        assert site.traces() == []
        assert client.recommend(USER).source == SOURCE_POPULAR

    site.go_to("trainer")
    run(*train)
    site.go_to("server")
    with serving(site.store, events=site.events) as client:
        client.record_events(batch)
        client.train(client.upload(upload), "popular", force=True)
        with refused("INVALID_ARGUMENT", USER):  # which the job's record then quotes
            client.train(client.upload(broken), "popular")
        client.promote(1)
        client.start_experiment("trial", {"live": 50, "popular": 50})
        client.recommend(USER)
        client.get_experiment()
        client.stop_experiment()
        assert client.recommend(USER).source == SOURCE_TRAINED
        site.go_to("trainer")
        run("backup", "before.zip")
        found = " ".join(site.traces())
        for place in (
            "users.parquet",
            "log.csv.gz",
            ".jobs",
            "pg_dump" if site.events else ".sqlite",
        ):
            assert place in found

        client.delete_user(USER)
        follow_the_steps()

        assert client.record_events(batch).recorded == 0
        assert site.traces() == []

        run("restore", "before.zip", "--force")
        eventually(lambda: client.recommend("u1").version == 1)
        assert client.recommend(USER).source == SOURCE_POPULAR
        assert site.traces()
        follow_the_steps()


def test_only_versions_that_hold_the_user_go_and_no_number_is_used_twice(run, tmp_path):
    stored = Store(tmp_path / "store").model()
    publish(tmp_path / "store", trained())
    run("train", "log.csv", POPULAR, "--force")
    stored.rollback()
    run("delete-user", USER)
    assert "Removed: 2\nKept: 1" in run("prune", "--deleted-users")
    assert publish(tmp_path / "store", trained()) == 3


def test_a_user_who_only_disliked_is_found_in_a_version(run, tmp_path):
    publish(tmp_path / "store", trained())
    run("record", "critic", "i1", "--effect=dislike")
    run("train", "log.csv", POPULAR, "--force")
    run("delete-user", "critic")
    run("train", "log.csv", POPULAR, "--force")
    assert "Removed: 2\nKept: 1, 3" in run("prune", "--deleted-users")


def test_the_live_version_an_arm_and_an_unchosen_winner_are_spared_and_named(run, tmp_path):
    stored = Store(tmp_path / "store").model()
    for _ in range(3):
        run("train", "log.csv", POPULAR, "--force")
    run("experiment", "start", "trial", "--arm=live=50", "--arm=1=50")
    run("delete-user", USER)
    printed = run("prune", "--deleted-users", status=1)
    assert "Version 1 still holds a deleted user. It is spared, as it is an arm" in printed
    assert "Version 3 still holds a deleted user. It is spared, as it is live" in printed
    assert stored.versions() == [1, 3]
    stored.change(lambda state: state.with_experiment(state.experiment.ended()))
    assert "nobody has chosen the winner" in run("prune", "--deleted-users", status=1)
    assert stored.versions() == [1, 3]


def test_a_version_that_is_too_damaged_to_tell_goes(run, tmp_path):
    for _ in range(2):
        publish(tmp_path / "store", trained())
    (tmp_path / "store/default/versions/1/0.npy").write_bytes(b"damaged")
    run("delete-user", USER)
    assert "Removed: 1" in run("prune", "--deleted-users")


def test_without_a_deletion_nothing_goes_and_without_a_flag_nothing_is_tried(run, tmp_path):
    publish(tmp_path / "store", trained())
    storage = Store(tmp_path / "store").storage
    storage.write(".uploads/digest/log.csv", b"user,item\n")
    assert "Removed: none" in run("prune", "--deleted-users")
    assert storage.times(".uploads")
    assert "--deleted-users" in run("prune", status=2)


@pytest.mark.parametrize(("days", "versions"), [(29, [1, 2]), (31, [2])])
def test_a_job_erases_the_users_who_were_deleted_over_30_days_ago(
    run, tmp_path, monkeypatch, days, versions
):
    train = "train", "log.csv", POPULAR, "--skip-unchanged"
    run(*train)
    run("delete-user", USER)
    run(*train)
    later = time.time() + days * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    run(*train)  # which is skipped
    assert Store(tmp_path / "store").model().versions() == versions


def test_a_job_names_a_version_that_it_spares(run, tmp_path, monkeypatch, caplog):
    run("train", "log.csv", POPULAR)
    run("experiment", "start", "trial", "--arm=popular=50", "--arm=1=50")
    long_ago = time.time() - 31 * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: long_ago)
        run("delete-user", USER)
    run("train", "log.csv", POPULAR)
    assert "Version 1 still holds a deleted user" in caplog.text
    assert Store(tmp_path / "store").model().versions() == [1, 2]
