"""Lists the HTTP routes outside the console: the RPCs, OpenAPI, health checks and metrics."""

import asyncio
from collections.abc import Sequence

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nearkin.errors import UnavailableError
from nearkin_server.access.keys import Role
from nearkin_server.http.api import rpc_endpoint
from nearkin_server.http.guard import Endpoint
from nearkin_server.http.openapi import describe
from nearkin_server.monitoring.calls import CallMetrics
from nearkin_server.services.rpcs import Rpc
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.tasks import Tasks


def api_endpoints(
    rpcs: Sequence[Rpc], models: LiveModels, metrics: CallMetrics, tasks: Tasks
) -> list[Endpoint]:
    """`/healthz` says that the process runs, and `/readyz` that it is fit to get traffic."""

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readiness(request: Request) -> Response:
        if not models.is_any_served():
            raise UnavailableError("No model is loaded. Train one, or see the server's log.")
        # Background tasks follow the store and the event log. If a vital one is cut off, the worker
        # is not ready. Anyone may ask, so the causes stay in the log.
        cut_off = tasks.cut_off()
        if cut_off:
            raise UnavailableError(
                f"This worker is behind in following: {', '.join(cut_off)}. Its log says why."
            )
        behind = tasks.behind()
        if behind:
            return JSONResponse({"status": "ready", "behind": behind})
        return JSONResponse({"status": "ready"})

    async def prometheus_metrics(request: Request) -> Response:
        text = await asyncio.to_thread(generate_latest, metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def openapi(request: Request) -> Response:
        return JSONResponse(describe([rpc.method for rpc in rpcs]))

    return [
        *(rpc_endpoint(rpc, metrics) for rpc in rpcs),
        Endpoint("GET", "/healthz", health, Role.UNAUTHENTICATED),
        Endpoint("GET", "/readyz", readiness, Role.UNAUTHENTICATED),
        Endpoint("GET", "/metrics", prometheus_metrics, Role.QUERY),
        Endpoint("GET", "/openapi.json", openapi, Role.QUERY),
    ]
