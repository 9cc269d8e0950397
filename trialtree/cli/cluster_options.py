"""`--cluster`, `--address` and `--local`, which every command that has a store takes."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from trialtree.core.errors import InputError
from trialtree.environment import job_spec
from trialtree.remote import discovery

ClusterFile = Annotated[
    Path | None,
    typer.Option("--cluster", metavar="FILE", help="Use the cluster of this `ray up` config."),
]
Address = Annotated[
    str | None, typer.Option(metavar="URL", help="Use the cluster with this Ray dashboard.")
]
Local = Annotated[bool, typer.Option("--local", help="Use no cluster. So does TRIALTREE_LOCAL=1.")]
Down = Annotated[bool, typer.Option("--down", help="Take the cluster down when the sweep ends.")]
Detach = Annotated[bool, typer.Option("--detach", help="Leave once the cluster has the job.")]


def placed(command: Callable[..., None]) -> Callable[..., None]:
    """The command, made to run on the cluster if there is one."""
    own = inspect.signature(command, eval_str=True).parameters
    if "store_uri" not in own:
        return command

    @functools.wraps(command)
    def run(
        invocation: typer.Context,
        cluster: Path | None,
        address: str | None,
        local: bool,
        down: bool = False,
        detach: bool = False,
        **values: Any,
    ) -> None:
        if job_spec.current():
            return command(**values)
        if sum(map(bool, (cluster, address, local))) > 1:
            raise InputError("give only one of --cluster, --address and --local.")
        local |= os.environ.get("TRIALTREE_LOCAL", "0") not in ("", "0") and not (
            cluster or address
        )
        home = values["home"].expanduser().resolve()
        if targets := [] if local else discovery.targets(home, cluster, address):
            from trialtree.cli.remote import Dispatch

            if not Dispatch(invocation, values, home, down, detach).runs_here(targets):
                return None
        if down or detach:
            raise InputError(f"--{'down' if down else 'detach'} needs a running cluster.")
        return command(**values)

    added: dict[str, tuple[Any, Any]] = {
        "invocation": (typer.Context, None),
        "cluster": (ClusterFile, None),
        "address": (Address, None),
        "local": (Local, False),
    }
    if command.__name__ == "sweep":
        added |= {"down": (Down, False), "detach": (Detach, False)}
    parameters = [
        *own.values(),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=kind)
            for name, (kind, value) in added.items()
        ),
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
