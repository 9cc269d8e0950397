"""The settings of a cluster's head node: the cluster config, the home and the default store."""

import os
from pathlib import Path
from typing import Any

import psutil
import yaml

from trialtree.errors import InputError

Launch = dict[str, Any]
"""A cluster config for `ray up`."""
_LOCAL_FILE_SYSTEMS = ("btrfs", "ext2", "ext3", "ext4", "overlay", "tmpfs", "xfs", "zfs")


def config_file() -> Path:
    """Return the path at which `ray up` leaves the cluster config on the head."""
    return Path.home() / "ray_bootstrap_config.yaml"


def config() -> Launch | None:
    """Return the config that `ray up` left on this node, or None if it was started by hand."""
    path = config_file()
    return yaml.safe_load(path.read_text()) if path.exists() else None


def home() -> Path:
    """Return the head's home: `TRIALTREE_HOME`, or `~/.trialtree` by default."""
    return Path(os.environ.get("TRIALTREE_HOME", "~/.trialtree")).expanduser()


def store() -> str:
    """Return the cluster's default store.

    It is `TRIALTREE_STORE` if that is set. Otherwise it is the default bucket on AWS, which is
    created if needed, and a folder in the home anywhere else.
    """
    named = os.environ.get("TRIALTREE_STORE")
    return named or default_bucket(config(), create=True) or str(home() / "store")


def is_cloud(launch: Launch | None) -> bool:
    """Return whether the nodes are cloud machines, whose disks are lost when they shut down."""
    return launch is not None and launch["provider"]["type"] not in ("local", "external")


def on_own_disk(store: str) -> bool:
    """Return whether `store` is on this node's own disk, rather than on shared storage."""
    if "://" in store:
        return False
    folder = Path(store).resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    return (
        max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype
        in _LOCAL_FILE_SYSTEMS
    )


def default_bucket(launch: Launch | None, *, create: bool = False) -> str | None:
    """Return the URI of the default bucket, or None if the cluster is not on AWS.

    There is one bucket for each account and region, and it outlives the cluster. With `create`, it
    is created if it does not exist.
    """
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
            _ensure_bucket(session.client("s3"), name, account, region)
    except (BotoCoreError, ClientError) as error:
        cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else error
        raise InputError(
            f"can't use the default bucket, trialtree-ACCOUNT-{region}: {cause}. Check the AWS "
            "credentials, or name a store with --store or TRIALTREE_STORE."
        ) from None
    return f"s3://{name}"


def _ensure_bucket(s3: Any, name: str, account: str, region: str) -> None:
    """Create the bucket, unless it exists. Fail if it belongs to another account."""
    try:
        # Anyone can take a bucket's name, and results must not go to a stranger's bucket.
        s3.head_bucket(Bucket=name, ExpectedBucketOwner=account)
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] != "404":
            raise
        if region == "us-east-1":  # S3 refuses its default region as a location constraint.
            s3.create_bucket(Bucket=name)
        else:
            s3.create_bucket(Bucket=name, CreateBucketConfiguration={"LocationConstraint": region})
        # A spot node that is taken away during an upload leaves parts, which are billed.
        rule = {"AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}
        s3.put_bucket_lifecycle_configuration(
            Bucket=name,
            LifecycleConfiguration={"Rules": [{"Status": "Enabled", "Filter": {}, **rule}]},
        )
