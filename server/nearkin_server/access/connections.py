"""Limits on the number and idle time of connections, since anyone can open one without a key."""

import sys

SECONDS_TO_GREET = 10.0  # for the TLS handshake and the head of a request
SECONDS_OF_SILENCE = 60.0  # for which a caller may stall in sending a body or reading a reply
_FILES_WANTED = 10_240  # open files for the process; macOS grants no more


def most_connections() -> int:
    """Raise the process's limit on open files, and return the connection limit of one port.

    The gRPC and HTTP ports each get a third of the file descriptors. A third stays for the store.
    """
    if sys.platform == "win32":
        return _FILES_WANTED // 3
    import resource

    # The soft limit is usually 1,024, only because old programs cannot handle more.
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft_limit = max(soft_limit, min(hard_limit, _FILES_WANTED))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    return soft_limit // 3
