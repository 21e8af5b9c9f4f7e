"""gRPC's standard health service, which load balancers probe."""

from collections.abc import Callable
from typing import Any

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from nearkin_proto.v1 import models_pb2, recommender_pb2

_MODELS = models_pb2.DESCRIPTOR.services_by_name["Models"].full_name
_RECOMMENDER = recommender_pb2.DESCRIPTOR.services_by_name["Recommender"].full_name


class Health(health.aio.HealthServicer):  # type: ignore[misc]
    """Reports `Recommender` as serving only while a model is loaded.

    The server and `Models` are healthy without a model, or the first could never be trained.
    """

    def __init__(self, has_a_model: Callable[[], bool]) -> None:
        super().__init__()
        self._has_a_model = has_a_model
        self._had_a_model: bool | None = None

    async def update(self) -> None:
        has_a_model = self._has_a_model()
        if has_a_model == self._had_a_model:
            return
        self._had_a_model = has_a_model
        status = HealthCheckResponse.SERVING if has_a_model else HealthCheckResponse.NOT_SERVING
        await self.set(_MODELS, HealthCheckResponse.SERVING)
        await self.set(_RECOMMENDER, status)

    async def Check(self, request: Any, context: Any) -> Any:  # noqa: N802
        await self.update()
        return await super().Check(request, context)
