"""`--config`: a job file gives the defaults of a command's flags."""

from pathlib import Path
from typing import Annotated

import typer


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Make the job file's values the defaults of the command's parameters of the same names."""
    if path is None:
        return None
    from nearkin.jobs.job_file import read_job_file

    file = read_job_file(path)
    job = file.job
    reading = file.job.reading.settings()
    for name, value in reading.items():
        if isinstance(value, dict):  # as a repeated flag gives it
            reading[name] = [f"{key}={entry}" for key, entry in value.items()]
    defaults = {
        "store": file.store,
        "model": file.model,
        **{name: getattr(job, name) for name in ("data", "items", "events")},
        "user_table": job.users,
        **job.settings(),
        **job.recipe.settings(),
        "plugins": list(job.plugins),
        **{f"reading_{name}": value for name, value in reading.items()},
    }
    context.default_map = {name: value for name, value in defaults.items() if value is not None}
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="A job file (TOML). Flags override it.",
        is_eager=True,
        callback=_take_defaults,
    ),
]
