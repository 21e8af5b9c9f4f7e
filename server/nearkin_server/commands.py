"""`nearkin serve` and `nearkin demo`. They import the server only when they run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli import flags
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.plugin.hooks import hookimpl
from nearkin_server.settings import Settings

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

Port = Annotated[int, typer.Option(min=0, max=65_535, help="The gRPC port; 0 takes a free one.")]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Settings.host,
    port: Port = Settings.port,
    workers: Annotated[int, typer.Option(min=1, help="Processes; each can use a core.")] = 1,
    queue: Annotated[
        int, typer.Option(min=1, help="Requests that may wait in a worker; more are refused.")
    ] = Settings.queue,
    allow_data: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="A folder whose files a Train request may name. Repeatable.",
        ),
    ] = None,
    max_upload: Annotated[
        int, typer.Option(min=0, metavar="MIB", help="The size of the largest upload.")
    ] = Settings.largest_upload >> 20,
    config: Config = None,
    retrain_every: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Run the job file this often, such as 30m, 6h or 1d."),
    ] = None,
    retrain_after: Annotated[
        int | None,
        typer.Option(min=1, metavar="EVENTS", help="Run the job file after so many new events."),
    ] = None,
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The model that the job file trains.")
    ] = "default",
    events: flags.EventsUrl = None,
) -> None:
    """Serve every model of a store over gRPC, and take up new versions without a restart."""
    from nearkin_server.workers import run_server

    if store.exists() and not store.is_dir():
        raise InputError(f"The store {store} is not a folder. Name one with --store.")
    settings = Settings(
        store=store.absolute(),
        host=host,
        port=port,
        workers=workers,
        queue=queue,
        events=events,
        data_folders=tuple(allow_data or ()),
        largest_upload=max_upload << 20,
        model=model,
        job_file=config,
        retrain_every=None if retrain_every is None else _seconds(retrain_every),
        retrain_after=retrain_after,
    )
    run_server(settings, lambda bound: print(f"Serving gRPC on {bound.address}", flush=True))


def demo(store: flags.StoreDir = flags.DEFAULT_STORE, threads: flags.Threads = None) -> None:
    """Train on a year of grocery purchases, start a server, and ask it for recommendations."""
    from nearkin_server.demo import run_demo

    run_demo(store, threads)


def _seconds(duration: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", duration)
    if match is None or not float(match[1]):
        raise InputError(f"--retrain-every takes a time such as 30m, 6h or 1d; got {duration!r}.")
    return float(match[1]) * _SECONDS[match[2]]


@hookimpl
def commands() -> list[Callable[..., None]]:
    return [serve, demo]
