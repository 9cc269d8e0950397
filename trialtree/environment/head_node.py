"""What a cluster's head has: the cluster's config, a home, and the default store."""

import os
from pathlib import Path
from typing import Any

import psutil
import yaml

from trialtree.core.errors import InputError

Launch = dict[str, Any]
"""A config for `ray up`."""
_DISKS = ("btrfs", "ext2", "ext3", "ext4", "overlay", "tmpfs", "xfs", "zfs")


def config_file() -> Path:
    return Path.home() / "ray_bootstrap_config.yaml"


def config() -> Launch | None:
    """What `ray up` left here. None on a cluster that was started by hand."""
    return yaml.safe_load(path.read_text()) if (path := config_file()).exists() else None


def home() -> Path:
    return Path(os.environ.get("TRIALTREE_HOME", "~/.trialtree")).expanduser()


def store() -> str:
    named = os.environ.get("TRIALTREE_STORE")
    return named or default_bucket(config(), create=True) or str(home() / "store")


def is_rented(launch: Launch | None) -> bool:
    """Whether each node has a disk of its own, which goes when the node does."""
    return launch is not None and launch["provider"]["type"] not in ("local", "external")


def on_own_disk(store: str) -> bool:
    if "://" in store:
        return False
    folder = Path(store).resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in _DISKS


def default_bucket(launch: Launch | None, *, create: bool = False) -> str | None:
    """On AWS there is one for each account and region. It outlives the cluster."""
    if launch is None or launch["provider"]["type"] != "aws":
        return None
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    region = launch["provider"]["region"]
    os.environ.setdefault("AWS_DEFAULT_REGION", region)
    session = boto3.Session(region_name=region)
    try:
        account = session.client("sts").get_caller_identity()["Account"]
        name = f"trialtree-{account}-{region}"
        if create:
            _make(session.client("s3"), name, account, region)
    except (BotoCoreError, ClientError) as error:
        cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else error
        raise InputError(
            f"can't use the default bucket, trialtree-ACCOUNT-{region}: {cause}. Check the AWS "
            "credentials, or name a store with --store or TRIALTREE_STORE."
        ) from None
    return f"s3://{name}"


def _make(s3: Any, name: str, account: str, region: str) -> None:
    try:
        # Anyone can take a bucket's name, and a stranger's must not get the results.
        s3.head_bucket(Bucket=name, ExpectedBucketOwner=account)
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] != "404":
            raise
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        s3.create_bucket(Bucket=name, **({} if region == "us-east-1" else place))
