"""Assembles one worker: its models, training jobs, services, metrics, and both ports.

A worker is one process of a server. `workers.py` calls `running` in each.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing

from nearkin_server.console.site import NO_PAGE, console_endpoints
from nearkin_server.grpc_transport import serving_grpc
from nearkin_server.http.endpoints import api_endpoints
from nearkin_server.http.transport import serving_http
from nearkin_server.monitoring.calls import CallMetrics
from nearkin_server.monitoring.health import Health
from nearkin_server.monitoring.models import ModelGauges
from nearkin_server.monitoring.placements import PlacementGauges
from nearkin_server.monitoring.quality import QualityMonitor
from nearkin_server.services.models import ModelsService
from nearkin_server.services.recommender import RecommenderService
from nearkin_server.services.rpcs import Rpc, rpcs_of
from nearkin_server.serving.live_models import SECONDS_BETWEEN_POLLS, LiveModels
from nearkin_server.serving.write_stamp import WriteStamp
from nearkin_server.settings import Settings
from nearkin_server.tasks import Tasks
from nearkin_server.training.data_files import DataFiles
from nearkin_server.training.jobs import Jobs
from nearkin_server.training.records import JobRecords
from nearkin_server.training.schedule import Schedule


@asynccontextmanager
async def running(settings: Settings, stamp: WriteStamp) -> AsyncIterator[None]:
    """Serve inside the block. The store's models are loaded and warm before the port opens."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context  # what is entered last is stopped first
        metrics = CallMetrics()
        tasks = Tasks(metrics.own_registry)
        models = LiveModels(settings, stamp, tasks)
        stack.callback(models.close)
        jobs = Jobs(models, settings)
        stack.push_async_callback(jobs.close)
        rpcs = rpcs_of(RecommenderService(models), ModelsService(models, jobs, DataFiles(settings)))

        await enter(models.following())
        if settings.retrain_every or settings.retrain_after:
            await enter(Schedule(settings, models, jobs).running(tasks))
        health = Health(models.is_any_served)
        await enter(tasks.add("health").repeating(health.update, SECONDS_BETWEEN_POLLS))

        await enter(serving_grpc(rpcs, settings, metrics, health))
        if settings.http_port is not None:
            await enter(_on_http(rpcs, settings, metrics, models, jobs.records, tasks))
        yield


@asynccontextmanager
async def _on_http(
    rpcs: Sequence[Rpc],
    settings: Settings,
    metrics: CallMetrics,
    models: LiveModels,
    records: JobRecords,
    tasks: Tasks,
) -> AsyncIterator[None]:
    """Serve the HTTP port inside the block: the JSON API, the metrics and the console."""
    metrics.registry.register(ModelGauges(models, records))
    metrics.registry.register(PlacementGauges(models))
    quality = QualityMonitor(models, settings)
    metrics.registry.register(quality)
    actions = [metrics.watched(rpc, "console") for rpc in rpcs]
    with (
        closing(quality),
        console_endpoints(actions, models, records, quality, settings) as console,
    ):
        endpoints = *api_endpoints(rpcs, models, metrics, tasks), *console
        async with serving_http(endpoints, NO_PAGE, settings, tasks):
            yield
