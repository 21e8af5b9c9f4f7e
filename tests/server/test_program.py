import itertools
import signal
import socket
import subprocess
import sys
from unittest.mock import patch

import grpc
import psutil
import pytest

from nearkin.cli.app import main
from nearkin_proto import Client
from nearkin_proto.messages import event
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_proto.v1.recommender_pb2_grpc import RecommenderStub
from nearkin_server import workers
from nearkin_server.settings import Settings
from servers import eventually, ids, serve_program


def ask_anew(address, user):
    """Over a connection of its own, which may reach any worker."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        return RecommenderStub(channel).Recommend(pb.RecommendRequest(user=user))


def test_the_server_loads_faiss_but_no_method_and_stops_gracefully(store):
    with serve_program(store) as server, Client(server.address) as client:
        assert len(client.recommend("u1").items) == 10
        listed = client.list_methods()
        mapped = " ".join(part.path for part in psutil.Process(server.pid).memory_maps())
        replies = client.recommend_batch(["u1"] * 500)
        next(replies)
        server.send_signal(signal.SIGTERM)
        assert len(list(replies)) == 499
        assert server.wait() == 0
    spectral = next(method for method in listed.methods if method.name == "spectral")
    assert "dim" in [option.name for option in spectral.options]
    assert "/faiss/" in mapped
    assert not [name for name in ("/torch/", "/dgl/", "/onnx") if name in mapped]


@pytest.mark.skipif(sys.platform != "linux", reason="Workers need Linux.")
def test_workers_share_writes_keep_their_port_and_end_with_their_supervisor(store, capsys):
    with serve_program(store, "--workers", 2) as server, Client(server.address) as client:
        for _ in range(20):
            best = ids(ask_anew(server.address, "u1"))[0]
            client.record_events([event("u1", best)])
            assert best not in ids(ask_anew(server.address, "u1"))
        with pytest.raises(SystemExit, match="2"):
            main(["serve", "--workers", "2", "--port", server.address.split(":")[1]])
        assert "in use" in capsys.readouterr().err

        def listening():
            children = psutil.Process(server.pid).children()
            alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
            return {child for child in alive if child.net_connections("tcp")}

        victim, _ = listening()
        victim.kill()
        eventually(lambda: not victim.is_running())
        eventually(lambda: len(listening()) == 2)
        running = listening()
        server.kill()
        eventually(lambda: not any(map(is_alive, running)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_port_in_use_is_an_error(store, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="2"):
        main(["serve", "--store", str(store), "--port", str(taken.getsockname()[1])])
    assert "in use" in capsys.readouterr().err


def test_help_loads_nothing_of_the_server():
    script = (
        "import sys; from nearkin.cli.app import Registry, build_app; build_app(Registry());"
        "print({'grpc', 'numpy', 'sqlalchemy'} & set(sys.modules), 'nearkin_server' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set() True\n"


def test_a_signal_stops_the_supervisor_at_whatever_line_it_comes(tmp_path):
    def signal_at(wanted):
        lines = itertools.count()

        def trace(frame, kind, argument):
            if kind == "line" and next(lines) == wanted:
                signal.raise_signal(signal.SIGTERM)
            return trace

        return trace

    for line in range(40):
        with workers._stop_on_signal() as stop, patch.object(workers, "_SECONDS_BETWEEN_POLLS", 0):
            before = sys.gettrace()
            sys.settrace(signal_at(line))
            try:
                workers._supervise(Settings(tmp_path, workers=0), None, stop, lambda: None)
            finally:
                sys.settrace(before)
        assert stop.is_asked
