"""`nearkin demo`: trains a model on MovieLens, serves it, and prints some recommendations."""

import asyncio
import multiprocessing
import shlex
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from nearkin.cli import output
from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError
from nearkin.jobs.job import run_job
from nearkin.jobs.job_spec import Job
from nearkin.manifest import Manifest
from nearkin.pipeline.warming import warm
from nearkin.plugin.registry import Registry
from nearkin.store.placements import read_placements, set_placements
from nearkin.store.store import Store, StoredModel
from nearkin.store.with_log import open_log
from nearkin.training.recipe import DEFAULT_METHOD, PluginChoice, Recipe
from nearkin.training.train import train_model
from nearkin_proto import Client
from nearkin_server.access.exposure import Access
from nearkin_server.access.keys import Keys
from nearkin_server.films import CREDIT, Films, films
from nearkin_server.server import running
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.workers import run_server, with_free_ports

MODEL = "demo"
_CLICKS = "1214", "1258"  # Alien, The Shining
_QUICK = {"budget": 0, "dim": 128}  # a shorter search than the default's; the stages are the same
_PLACEMENTS = """\
[placements.family-night]
k = 8
filter = ["genres=Animation|Children"]
attributes = ["title"]

[[placements.family-night.rules]]
name = "film of the week"
pin = "5618"  # Spirited Away
position = 2

[[placements.family-night.rules]]
name = "classics"
promote = "year=..1969"
share = 0.25
"""


def run_demo(store: Path, threads: int | None, http_port: int | None) -> None:
    """Train the demo model and show a list. With an HTTP port, go on to serve the console."""
    access = Access(Keys.from_environment())
    settings = with_free_ports(Settings(store, port=0, http_port=http_port, access=access))
    with _compiling_meanwhile():
        data = films()
        manifest = _train(Store(store).model(MODEL), data, threads)
    films_liked = len(data.likes.items)
    print(f"Learned from {len(data.likes):,} likes of {films_liked:,} films.\n{CREDIT}\n")

    def show(bound: Settings) -> None:
        _print_list(bound, data.catalog)
        _print_quality(manifest)
        _print_next_steps(bound)

    if http_port is None:
        asyncio.run(_serve_for(settings, show))
    else:
        run_server(replace(settings, port=0), show)


@contextmanager
def _compiling_meanwhile() -> Iterator[None]:
    """On a first run, another core compiles the kernels that the server will need."""
    process = multiprocessing.get_context("spawn").Process(target=_warm_a_tiny_model, daemon=True)
    process.start()
    yield
    process.join()


def _warm_a_tiny_model() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the demo ends this process as it ends
    log = Interactions.from_columns(["a", "a", "b"], ["x", "y", "x"])
    recipe = Recipe(method=PluginChoice("popular"), threads=1)
    warm(train_model(log, recipe, Registry()).recommender)


def _train(stored: StoredModel, data: Films, threads: int | None) -> Manifest:
    """Train the demo model, and return the live version's manifest.

    It also records the later likes and adds a placement, for the console to show.
    """
    recipe = Recipe(method=PluginChoice(DEFAULT_METHOD, _QUICK), threads=threads)
    job = Job(data.likes, items=data.catalog, recipe=recipe, skip_unchanged=True)
    with output.shown_progress() as progress:
        outcome = run_job(job, stored, Registry(), progress)
    live = stored.manifest(stored.live() or outcome.version)
    if live.sources != outcome.manifest.sources:
        raise InputError(
            f"{stored.storage.location} has another model named {MODEL}, which stays live. Name "
            "an empty folder with --store."
        )
    with open_log(stored) as log:
        log.record(data.later)  # their ids keep a second run from doubling them
    if not read_placements(stored).text:
        set_placements(stored, _PLACEMENTS, stored.load(Registry()).recommender)
    return live


async def _serve_for(settings: Settings, work: Callable[[Settings], None]) -> None:
    """Run a server for as long as `work` takes."""
    async with running(settings, WriteStamp()):
        await asyncio.to_thread(work, settings)


def _print_list(server: Settings, catalog: Catalog) -> None:
    def titles(ids: Iterable[str]) -> str:
        return " and ".join(catalog.title(id) or id for id in ids)

    with Client(server.address, MODEL) as client:
        reply = client.recommend(history=_CLICKS, k=5, explain=True)
    rows = ((titles([item.id]), titles(item.because)) for item in reply.items)
    output.print_table([f"After {titles(_CLICKS)}", "because of"], rows)


def _print_quality(manifest: Manifest) -> None:
    quality = manifest.metrics
    if quality is not None:
        print(
            f"\nOn likes that were held out, NDCG@20 is {100 * quality.model['ndcg@20']:.1f}, "
            f"against {100 * quality.popularity['ndcg@20']:.1f} for the most popular."
        )


def _print_next_steps(server: Settings) -> None:
    where = f"--store {shlex.quote(str(server.store))}"
    print(
        "\nTry next:\n"
        f"  nearkin similar {_CLICKS[0]} --model {MODEL} {where}\n"
        "  nearkin train YOUR_LOG.csv"
    )
    if server.http_port is None:
        print(f"  nearkin serve --http-port 8080 {where}")
    else:
        page = f"{server.url}/models/{MODEL}/try"
        print(
            f"\nThe console is at {server.url}\nClick a few films at {page}\nCtrl-C stops it.",
            flush=True,
        )
