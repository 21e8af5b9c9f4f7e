"""The server's settings, which `nearkin serve` builds from its flags and gives to every worker."""

from dataclasses import dataclass, field
from pathlib import Path

from nearkin_server.access.exposure import Access


@dataclass(frozen=True)
class Settings:
    store: str | Path
    host: str = "127.0.0.1"
    port: int = 50051  # 0 takes a free one
    http_port: int | None = None  # likewise; None serves no HTTP
    access: Access = field(default_factory=Access)
    workers: int = 1
    queue: int = 1024  # requests that may wait in one worker
    events: str | None = None  # the event log's URL; None is the log in the store
    data_folders: tuple[Path, ...] = ()  # where a request may name files
    largest_upload: int = 4 << 30  # bytes
    model: str = "default"  # the one that the job file trains
    job_file: Path | None = None
    retrain_every: float | None = None  # seconds
    retrain_after: int | None = None  # events
    job_time_limit: float = 12 * 3600  # seconds

    @property
    def address(self) -> str:
        return f"{self.url_host}:{self.port}"

    @property
    def url(self) -> str:
        """The base URL of the HTTP port."""
        return f"{'https' if self.access.tls else 'http'}://{self.url_host}:{self.http_port}"

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host
