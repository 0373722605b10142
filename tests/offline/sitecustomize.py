"""On the path of a watched Python process: notes, and stops before it is sent, any traffic that is not for loopback."""

import os
import sys
from pathlib import Path


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else arguments[1]  # a Unix socket counts too
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    allowed = host in (None, "127.0.0.1", "localhost", "::1")
    with Path(os.environ["NETWORK_LOG"]).open("a") as log:
        log.write(f"{'loopback' if allowed else 'OUTSIDE'} {event} {host} {' '.join(sys.orig_argv[1:4])!r}\n")
    if not allowed:
        raise PermissionError(f"{host} is not loopback")


sys.addaudithook(watch)
