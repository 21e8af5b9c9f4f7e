import socket


def free_port():
    """On loopback, as text."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])
