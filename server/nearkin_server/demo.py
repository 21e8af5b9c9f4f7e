"""The whole road on public data: read, train, serve, ask."""

import asyncio
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from nearkin.cli import output
from nearkin.data.catalog import Catalog
from nearkin.errors import InputError
from nearkin.jobs.job import Job, run_job
from nearkin.manifest import Manifest
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import Choice, Recipe
from nearkin_proto import Client
from nearkin_server.access.exposure import Access
from nearkin_server.access.keys import Keys
from nearkin_server.films import CREDIT, films
from nearkin_server.server import running
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.workers import run_server, with_free_ports

MODEL = "demo"
_CLICKS = "1214", "1258"  # Alien, The Shining


def run_demo(store: Path, threads: int | None, http_port: int | None) -> None:
    """Without an HTTP port it ends before the console."""
    access = Access(Keys.from_environment())
    settings = with_free_ports(Settings(store, port=0, http_port=http_port, access=access))
    ratings, catalog = films()
    # Few people rated films both before and after any one day, so each one's last are held out.
    # The default's ranker would take far longer, to learn the order of MovieLens' rating forms.
    recipe = Recipe(method=Choice("spectral"), split="last", threads=threads)
    job = Job(ratings, items=catalog, recipe=recipe, skip_unchanged=True)
    with output.shown_progress() as progress:
        outcome = run_job(job, Store(store).model(MODEL), Registry(), progress)
    if not outcome.promoted:
        raise InputError(
            f"{store} has another model named {MODEL}, which stays live. Name an empty folder "
            "with --store."
        )
    print(f"Learned from {len(ratings):,} ratings of {len(ratings.items):,} films.\n{CREDIT}\n")

    def show(bound: Settings) -> None:
        _print_list(bound, catalog)
        _print_quality(outcome.manifest)
        _print_next_steps(bound)

    if http_port is None:
        asyncio.run(_serve_for(settings, show))
    else:
        run_server(replace(settings, port=0), show)


async def _serve_for(settings: Settings, work: Callable[[Settings], None]) -> None:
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
    if (quality := manifest.metrics) is not None:
        ours, popular = (100 * row["ndcg@20"] for row in (quality.model, quality.popularity))
        print(
            f"\nAt foreseeing the last film that each person rated, NDCG@20 is {ours:.1f}, "
            f"against {popular:.1f} for the most popular."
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
