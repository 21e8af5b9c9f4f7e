"""Wires one worker together."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from nearkin_server.console.site import console_endpoints
from nearkin_server.grpc_transport import serving_grpc
from nearkin_server.http.endpoints import api_endpoints
from nearkin_server.http.transport import serving_http
from nearkin_server.monitoring.calls import CallMetrics
from nearkin_server.monitoring.models import ModelGauges
from nearkin_server.services.models import ModelsService
from nearkin_server.services.recommender import RecommenderService
from nearkin_server.services.rpcs import Rpc, rpcs_of
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.training.data_files import DataFiles
from nearkin_server.training.jobs import Jobs
from nearkin_server.training.records import JobRecords
from nearkin_server.training.schedule import Schedule


@asynccontextmanager
async def running(settings: Settings, stamp: WriteStamp) -> AsyncIterator[None]:
    """Serves inside the block. The store's models are loaded and warm before the port opens."""
    async with AsyncExitStack() as stack:
        models = LiveModels(settings, stamp)
        stack.callback(models.close)
        jobs = Jobs(models, settings)
        stack.push_async_callback(jobs.close)
        rpcs = rpcs_of(RecommenderService(models), ModelsService(models, jobs, DataFiles(settings)))
        await models.load_all()
        await stack.enter_async_context(_in_background(models.follow()))
        if settings.retrain_every or settings.retrain_after:
            await stack.enter_async_context(_in_background(Schedule(settings, models, jobs).run()))
        metrics = CallMetrics()
        await stack.enter_async_context(serving_grpc(rpcs, settings, metrics))
        if settings.http_port is not None:
            await stack.enter_async_context(_on_http(rpcs, settings, metrics, models, jobs.records))
        yield


@asynccontextmanager
async def _on_http(
    rpcs: Sequence[Rpc],
    settings: Settings,
    metrics: CallMetrics,
    models: LiveModels,
    records: JobRecords,
) -> AsyncIterator[None]:
    metrics.registry.register(ModelGauges(models, records))
    actions = [metrics.watched(rpc, "console") for rpc in rpcs]
    with console_endpoints(actions, models, records, settings.access.keys) as console:
        async with serving_http([*api_endpoints(rpcs, models, metrics), *console], settings):
            yield


@asynccontextmanager
async def _in_background(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
