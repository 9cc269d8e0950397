"""Finding a free port on the loopback interface, and remembering that of `trialtree ui`."""

import socket
from contextlib import suppress
from pathlib import Path

from trialtree.errors import InputError

_UI_PORT = "cache/ui-port"


def free_port(port: int = 0) -> int:
    """Return `port`, or any free port if it is 0. Raise `InputError` if it can't be used."""
    try:
        with socket.create_server(("127.0.0.1", port)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"can't use port {port}: {error.strerror}. Choose another with --port."
        ) from error


def remember_ui(home: Path, port: int) -> None:
    """Note the port on which a home's runs are served, unless the home is read-only."""
    with suppress(OSError):
        (home / _UI_PORT).parent.mkdir(exist_ok=True)
        (home / _UI_PORT).write_text(str(port))


def ui_url(home: Path) -> str:
    """Return the address at which `trialtree ui` last served a home's runs, or its default."""
    port = 5000
    with suppress(OSError, ValueError):
        port = int((home / _UI_PORT).read_text())
    return f"http://127.0.0.1:{port}"
