"""Finding a free port on the loopback interface."""

import socket

from trialtree.core.errors import InputError


def free_port(port: int = 0) -> int:
    """Return `port`, or any free port if it is 0. Raise `InputError` if it can't be used."""
    try:
        with socket.create_server(("127.0.0.1", port)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"can't use port {port}: {error.strerror}. Choose another with --port."
        ) from error
