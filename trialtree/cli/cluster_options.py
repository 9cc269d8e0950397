"""The options `--cluster`, `--address` and `--local`, which choose where a command runs."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.sites.cluster import discovery, job_spec
from trialtree.sites.slurm import client, slurm_file

ClusterFile = Annotated[
    Path | None,
    typer.Option(
        "--cluster",
        metavar="FILE",
        help="Use the cluster that `ray up` started from this config file, or the SLURM job that "
        "it describes. Default: the enclosing SLURM job, or else a cluster that `ray up` started "
        "for trialtree, if there is one.",
    ),
]
Address = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Use the cluster whose Ray dashboard is at this URL, such as http://127.0.0.1:8265.",
    ),
]
Local = Annotated[
    bool,
    typer.Option(
        "--local",
        help="Run on this machine, even if a cluster is up. TRIALTREE_LOCAL=1 does the same.",
    ),
]
Down = Annotated[bool, typer.Option("--down", help="Shut the cluster down when the sweep ends.")]
Detach = Annotated[
    bool,
    typer.Option(
        "--detach",
        help="Exit as soon as the cluster has accepted the job. To follow the job later, run "
        "the same command without this option.",
    ),
]


def with_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the cluster options to a command, and make it use the cluster if there is one.

    A command that takes no `--store` is returned unchanged. `sweep` also gets `--down` and
    `--detach`.
    """
    own_parameters = inspect.signature(command, eval_str=True).parameters
    if "store" not in own_parameters:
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
        if values.get("debug"):
            if cluster or address or down or detach:
                raise InputError(
                    "--debug runs trials in this process, so it can't use a cluster. Leave out "
                    "--cluster, --address, --down and --detach."
                )
            local = True
        if not (cluster or address) and os.environ.get("TRIALTREE_LOCAL", "0") not in ("", "0"):
            local = True
        home = values["home"].expanduser().resolve()
        if command.__name__ == "status" and (home / home_folder.JOBS).is_dir():
            from trialtree.cli.slurm import show_jobs

            show_jobs(home)
        if cluster and (config := slurm_file.read(cluster)):
            from trialtree.cli import slurm as on_slurm

            return on_slurm.run(config, invocation, command, values, down=down, detach=detach)
        if client.job_id() and not (cluster or address):
            if local:
                os.environ["TRIALTREE_LOCAL"] = "1"  # The hardware is then this node's alone.
            local = True
        targets = [] if local else discovery.targets(home, cluster, address)
        if targets:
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
        *own_parameters.values(),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=kind)
            for name, (kind, value) in added.items()
        ),
    ]
    # Typer reads the options of a command from its signature.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
