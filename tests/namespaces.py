"""Two network namespaces with one link between them, and no other way out but to the bucket."""

import ctypes
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from buckets import Relay

_CLONE_NEWNET = 0x40000000
_ADDRESSES = "192.0.2.1", "192.0.2.2"


class _Machine:
    """One thread moves into a new namespace, and whatever it opens or starts is in there."""

    def __init__(self, stack, s3_port, folder):
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        unshare = getattr(ctypes.CDLL(None), "unshare", None)
        if not (shutil.which("ip") and unshare) or self._inside(unshare, _CLONE_NEWNET):
            pytest.skip("Network namespaces need Linux, iproute2 and CAP_SYS_ADMIN.")
        self.id = self._inside(threading.get_native_id)
        self.ip("link set lo up")
        relay = stack.enter_context(self._inside(Relay, s3_port))  # listens inside, asks outside
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(relay.shutdown)
        folder.mkdir()
        self._variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}",
            "NEARKIN_CACHE": str(folder),
            "NEARKIN_EVENTS": f"sqlite:///{folder}/events.sqlite",
            "MASTER_ADDR": _ADDRESSES[0],
            "GLOO_SOCKET_IFNAME": "wire",
        }

    def ip(self, words):
        self._inside(subprocess.check_call, ["ip", *words.split()])

    def start(self, command, env, **pipes):
        return self._inside(subprocess.Popen, command, env=env | self._variables, **pipes)

    def _inside(self, function, *arguments, **keywords):
        return self._thread.submit(function, *arguments, **keywords).result()


@contextmanager
def linked_machines(s3_port, folder):
    """Each calls its end of the link `wire`."""
    with ExitStack() as stack:
        machines = [_Machine(stack, s3_port, folder / address) for address in _ADDRESSES]
        machines[0].ip(f"link add name wire type veth peer name wire netns {machines[1].id}")
        for machine, address in zip(machines, _ADDRESSES, strict=True):
            machine.ip(f"address add {address}/24 dev wire")
            machine.ip("link set wire up")
        yield machines
