"""`nearkin serve` and `nearkin demo`. They import the server only when they run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.cli import flags
from nearkin.cli.config import Config
from nearkin.errors import InputError
from nearkin.locations import absolute, is_bucket
from nearkin.plugin.hooks import hookimpl
from nearkin_server.access.exposure import Access, origin
from nearkin_server.access.keys import Keys
from nearkin_server.access.tls import Tls
from nearkin_server.settings import Settings

Port = Annotated[int, typer.Option(min=0, max=65_535, help="The gRPC port; 0 takes a free one.")]
HttpPort = Annotated[
    int | None,
    typer.Option(min=0, max=65_535, help="The port for JSON, metrics and the console; 0 likewise."),
]


def _pem_file(help: str) -> Any:
    return typer.Option(metavar="FILE", exists=True, dir_okay=False, help=help)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Settings.host,
    port: Port = Settings.port,
    http_port: HttpPort = None,
    tls_cert: Annotated[Path | None, _pem_file("The certificate chain of both ports.")] = None,
    tls_key: Annotated[Path | None, _pem_file("Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _pem_file("gRPC clients need a certificate that this authority signed.")
    ] = None,
    allow_keyless: Annotated[
        bool, typer.Option("--allow-keyless", help="Listen beyond loopback without a key.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site whose pages may call the RPCs. Repeatable."),
    ] = None,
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
    job_time_limit: Annotated[
        str, typer.Option(metavar="TIME", help="Stop a training job that runs for longer.")
    ] = f"{Settings.job_time_limit / 3600:g}h",
    store: flags.StoreDir = flags.DEFAULT_STORE,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The model that the job file trains.")
    ] = "default",
    events: flags.EventsUrl = None,
) -> None:
    """Serve every model of a store over gRPC, and take up new versions without a restart.

    With NEARKIN_API_KEY set, callers need that key. NEARKIN_QUERY_KEY is a second one, which may
    only read, and record events.
    """
    from nearkin_server.workers import run_server

    if Path(store).exists() and not Path(store).is_dir():
        raise InputError(f"The store {store} is not a folder. Name one with --store.")
    tls = Tls.from_flags(tls_cert, tls_key, tls_client_ca)
    origins = tuple(map(origin, allow_origin or ()))
    seconds_between_jobs = None
    if retrain_every is not None:
        seconds_between_jobs = flags.seconds("--retrain-every", retrain_every)
    settings = Settings(
        store=absolute(store),
        host=host,
        port=port,
        http_port=http_port,
        access=Access(Keys.from_environment(), tls, allow_keyless, origins),
        workers=workers,
        queue=queue,
        events=events,
        data_folders=tuple(allow_data or ()),
        largest_upload=max_upload << 20,
        model=model,
        job_file=config,
        retrain_every=seconds_between_jobs,
        retrain_after=retrain_after,
        job_time_limit=flags.seconds("--job-time-limit", job_time_limit),
    )
    run_server(settings, _announce)


def demo(
    store: flags.StoreDir = flags.DEFAULT_STORE,
    threads: flags.Threads = None,
    http_port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The console's port; 0 takes a free one.")
    ] = 0,
    console: Annotated[bool, typer.Option(help="End by serving the console, until Ctrl-C.")] = True,
) -> None:
    """Train on MovieLens' film ratings, and open the console to click through them."""
    from nearkin_server.demo import run_demo

    if is_bucket(store):
        raise InputError("The demo keeps its store in a folder. Name one with --store.")
    run_demo(Path(store), threads, http_port if console else None)


def _announce(bound: Settings) -> None:
    print(f"Serving gRPC on {bound.address}", flush=True)
    if bound.http_port is not None:
        print(f"Serving HTTP and the console on {bound.url}", flush=True)


@hookimpl
def commands() -> list[Callable[..., None]]:
    return [serve, demo]
