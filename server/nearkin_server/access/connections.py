"""Limits on the number and idle time of connections, since anyone can open one without a key."""

import sys

SECONDS_TO_GREET = 10.0  # for the TLS handshake and the head of a request
SECONDS_OF_SILENCE = 60.0  # of a caller that is to send a body, or to read a reply
_FILES_WANTED = 10_240  # macOS grants no more


def most_connections() -> int:
    """Raise the process's limit on open files, and return the connection limit of one port.

    The gRPC and HTTP ports each get a third of the file descriptors. A third stays for the store.
    """
    if sys.platform == "win32":
        return _FILES_WANTED // 3
    import resource

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = max(allowed, min(most, _FILES_WANTED))  # the usual 1,024 is for old programs' sake
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))
    return allowed // 3
