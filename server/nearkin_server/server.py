"""Wires one worker together."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from nearkin_server.grpc_transport import serving_grpc
from nearkin_server.services.models import ModelsService
from nearkin_server.services.recommender import RecommenderService
from nearkin_server.services.rpcs import rpcs_of
from nearkin_server.serving.bell import Bell
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.settings import Settings
from nearkin_server.training.data_files import DataFiles
from nearkin_server.training.jobs import Jobs
from nearkin_server.training.schedule import Schedule


@asynccontextmanager
async def running(settings: Settings, bell: Bell) -> AsyncIterator[None]:
    """Serves inside the block. The store's models are loaded and warm before the port opens."""
    async with AsyncExitStack() as stack:
        models = LiveModels(settings, bell)
        stack.callback(models.close)
        jobs = Jobs(models, settings)
        stack.push_async_callback(jobs.close)
        rpcs = rpcs_of(RecommenderService(models), ModelsService(models, jobs, DataFiles(settings)))
        await models.load_all()
        await stack.enter_async_context(_in_background(models.follow()))
        if settings.retrain_every or settings.retrain_after:
            await stack.enter_async_context(_in_background(Schedule(settings, models, jobs).run()))
        await stack.enter_async_context(serving_grpc(rpcs, settings))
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
