"""One caller's list, in health checks, where an event is recorded between any two lists.

    python benchmarks/serving/recording.py STORE EVENTS

EVENTS is the whole log, of which STORE was trained on the first part. The server works on a copy.
Only the CPU time of the lists is counted.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import numpy as np
import pandas as pd
from load import HEALTH, nearkin_server

import nearkin
from nearkin_proto import Client, messages

_EARLIER = 5000  # events that are recorded first
_LISTS = 1000


def event_of(row):
    time = pd.Timestamp(row.time, unit="s", tz="UTC").to_pydatetime()
    return messages.event(row.user, row.item, time=time)


def cpu_of(server, call, *arguments):
    before = server.cpu()
    answer = call(*arguments)
    return server.cpu() - before, answer


def main(store, log):
    events = pd.read_csv(log, sep="\t", dtype={"user": str, "item": str})
    later = events[events.time > nearkin.load(store).trained.end].sort_values("time", kind="stable")
    later = list(later[: _EARLIER + _LISTS].itertuples())
    lists = []
    checks = []
    with (
        nearkin_server(store) as server,
        Client(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        client.record_events(list(map(event_of, later[:_EARLIER])))
        for row in later[_EARLIER:]:
            client.record_events([event_of(row)])
            channel.unary_unary(HEALTH)(b"")  # the write's last work falls on this one
            cpu, reply = cpu_of(server, client.recommend, row.user)
            assert len(reply.items) == 10
            lists.append(cpu)
            checks.append(cpu_of(server, channel.unary_unary(HEALTH), b"")[0])
    print(
        f"A list takes {1000 * np.mean(lists):.2f} CPU ms, "
        f"or {np.mean(lists) / np.mean(checks):.1f} health checks."
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(shutil.copytree(sys.argv[1], Path(folder) / "store")), sys.argv[2])
