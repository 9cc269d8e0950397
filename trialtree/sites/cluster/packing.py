"""Turns a request into a job bundle, with the files and credentials that it needs."""

import os
from pathlib import Path

from trialtree.core import stand_ins
from trialtree.core.console import abridged, print_status, size
from trialtree.reuse import revision
from trialtree.reuse.revision import Revision
from trialtree.sites.cluster.bundle import MAX_BYTES, JobBundle
from trialtree.sites.cluster.discovery import Target
from trialtree.sites.cluster.job_spec import JobSpec
from trialtree.sites.order import Order, typed_words, without_secrets
from trialtree.sweep_file import schema

FORWARDED_VARIABLES = (
    "HF_TOKEN",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)
"""The environment variables that a job receives from this machine."""
FORWARDED_S3_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_DEFAULT_REGION",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
MAX_FILES_LISTED = 5


def pack(order: Order, target: Target, code: Revision) -> JobBundle:
    """Return the job bundle of an order, and say which of the user's files it holds."""
    request, sender = order.request.copy(), order.sender
    spec = JobSpec(down=order.down, program=sender.program, options=sender.options)
    bundle = JobBundle(spec)
    if output := request.get("output"):
        request["output"] = Path(os.path.abspath(output)).name
    if (store := request["store"]) and "://" not in store:
        request["store"] = os.path.abspath(store)
    if name := request.get("name"):
        if Path(name).is_file() or code.has(name):
            request["name"] = bundle.add(Path(name).resolve())
        settings = request.get("settings", [])
        for side in [Revision()] * (order.revision_key != "code") + [code] * bool(code.commit):
            with revision.at(side):
                if "data_dir" in request and (side.has(name) or name in schema.shipped()):
                    more = bundle.add_sweep(name, request["profile"], settings)
                    request["settings"] = settings + more
    bundle.add_revision(code)
    if catalog := request.get("catalog"):
        bundle.add_module(catalog)
    if (folder := request.get("data_dir")) and Path(folder).expanduser().is_dir():
        request["data_dir"] = bundle.add(Path(folder))
    spec.request, spec.words = without_secrets(request | {"home": None}), typed_words()
    spec.environment = forwarded_environment(target) | stand_ins.held()
    if uri := request.get("tracking_uri"):
        spec.environment["MLFLOW_TRACKING_URI"] = uri
    if names := [os.path.relpath(path) for path in bundle.named]:
        print_status(f"Sending {abridged(names, MAX_FILES_LISTED)} ({size(bundle.size)}).")
    for path in dict.fromkeys(bundle.origin.oversized_paths.values()):
        print_status(
            f"Note: {path} is not sent, because a job can carry at most {MAX_BYTES // 10**6} MB. "
            "The cluster needs it at the same path, through a shared mount or the file_mounts of "
            "its config."
        )
    return bundle


def forwarded_environment(target: Target) -> dict[str, str]:
    """Return the credentials and settings in this environment that the job needs.

    A head node on AWS gets no AWS keys unless `AWS_ENDPOINT_URL` is set, because it has an IAM
    role, which outlasts the keys of this machine.
    """
    has_role = target.launch and target.launch["provider"]["type"] == "aws"
    names = list(FORWARDED_VARIABLES)
    if not has_role or "AWS_ENDPOINT_URL" in os.environ:
        names += FORWARDED_S3_VARIABLES
    return {name: os.environ[name] for name in names if name in os.environ}
