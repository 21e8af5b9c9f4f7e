"""How a server is to run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    store: Path
    host: str = "127.0.0.1"
    port: int = 50051  # 0 takes a free one
    workers: int = 1
    queue: int = 1024  # requests that may wait in one worker
    events: str | None = None  # the event log's URL; None is the log in the store
    data_folders: tuple[Path, ...] = ()  # where a request may name files
    largest_upload: int = 4 << 30
    model: str = "default"  # the one that the job file trains
    job_file: Path | None = None
    retrain_every: float | None = None  # seconds
    retrain_after: int | None = None  # events

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
