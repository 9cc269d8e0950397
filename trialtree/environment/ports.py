"""Ports on loopback."""

import socket

from trialtree.core.errors import InputError


def free_port(port: int = 0) -> int:
    """This one, or else any."""
    try:
        with socket.create_server(("127.0.0.1", port)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"can't use port {port}: {error.strerror}. Give another --port."
        ) from error
