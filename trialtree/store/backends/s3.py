"""A store's files in an S3 bucket, or on any server that speaks S3 with conditional writes."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from trialtree.core.errors import InputError, StorageError
from trialtree.store.backends.base import Entry

Keys = dict[str, str | None]
"""Credentials, as botocore names their parts."""

LARGEST_SINGLE_PUT = 256 * 2**20
LOAN = timedelta(minutes=16)
"""botocore renews credentials 15 minutes ahead, so borrowed ones are fetched anew each minute."""
_ABSENT = ("404", "NoSuchKey")
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")
_NO_KEYS = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."


class Bucket:
    """Credentials and `AWS_ENDPOINT_URL` are found as by AWS's own tools, and never pickled."""

    def __init__(self, uri: str) -> None:
        if "@" in uri or "?" in uri:
            raise InputError(f"an S3 store's URI can't hold credentials or options. {_NO_KEYS}")
        if not (parts := re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", uri.rstrip("/"))):
            raise InputError(f"the store {uri} should read s3://BUCKET or s3://BUCKET/FOLDER.")
        self.uri, self.bucket = parts[0], parts[1]
        self._prefix = f"{parts[2]}/" if parts[2] else ""
        self._place: dict[str, str | None] = {}
        self._lender: Callable[[], Keys] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Another process reaches the same server, whatever its environment says."""
        meta = self._client.meta
        endpoint = None if meta.endpoint_url.endswith(".amazonaws.com") else meta.endpoint_url
        state = {k: v for k, v in vars(self).items() if k not in ("_client", "_session")}
        place = {"endpoint_url": endpoint, "region_name": meta.region_name}
        return state | {"_place": place, "_lender": None}

    def keys(self) -> Keys:
        """This process's credentials, for another to borrow."""
        with self._explained("reach"):
            keys = self._session.get_credentials().get_frozen_credentials()
        return {"access_key": keys.access_key, "secret_key": keys.secret_key, "token": keys.token}

    def borrow(self, lender: Callable[[], Keys]) -> None:
        """Use the lender's credentials. Ray's workers on AWS have none of their own."""
        self._lender = self._lender or lender

    def read(self, name: str) -> bytes | None:
        with self._explained("read", _ABSENT):
            return bytes(self._client.get_object(**self._at(name))["Body"].read())
        return None

    def size(self, name: str) -> int | None:
        with self._explained("read", _ABSENT):
            return int(self._client.head_object(**self._at(name))["ContentLength"])
        return None

    def write(self, name: str, data: bytes, *, replace: bool) -> bool:
        with self._explained("write to", _TAKEN):
            if replace and len(data) > LARGEST_SINGLE_PUT:
                self._client.upload_fileobj(io.BytesIO(data), **self._at(name))
            else:
                condition = {} if replace else {"IfNoneMatch": "*"}
                self._client.put_object(Body=data, **self._at(name), **condition)
            return True
        return False

    def delete(self, name: str) -> None:
        with self._explained("delete from"):
            self._client.delete_object(**self._at(name))

    def move(self, name: str, to: str) -> None:
        with self._explained("write to", _ABSENT):
            self._client.copy(self._at(name), **self._at(to))
        self.delete(name)

    def list(self, folder: str) -> Iterator[Entry]:
        with self._explained("read"):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=f"{self._prefix}{folder}/"):
                for item in page.get("Contents", ()):
                    name = item["Key"].removeprefix(self._prefix)
                    yield Entry(name, item["Size"], item["LastModified"].timestamp())

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + name}

    @cached_property
    def _session(self) -> Any:
        import botocore.session
        from botocore.credentials import CredentialResolver, DeferredRefreshableCredentials

        session = botocore.session.get_session()
        if lender := self._lender:

            def loan() -> Keys:
                return lender() | {"expiry_time": (datetime.now(UTC) + LOAN).isoformat()}

            class Borrowed(CredentialResolver):
                def load_credentials(self) -> Any:
                    return DeferredRefreshableCredentials(loan, "borrowed")

            session.register_component("credential_provider", Borrowed([]))
        return session

    @cached_property
    def _client(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=10, retries={"mode": "standard", "max_attempts": 5})
        session = boto3.Session(botocore_session=self._session)
        return session.client("s3", config=config, **self._place)

    @contextmanager
    def _explained(self, verb: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        lead = f"can't {verb} the store {self.uri}"
        try:
            yield
        except ClientError as error:
            # The code alone: the server's message may quote an access key.
            if (code := error.response["Error"]["Code"]) == "NoSuchBucket":
                raise StorageError(f"{lead}: the bucket {self.bucket} does not exist.") from None
            if code not in expected:
                advice = "Check the credentials, and their rights on the bucket."
                raise StorageError(f"{lead}: the server answers {code}. {advice}") from None
        except NoCredentialsError:
            raise StorageError(f"{lead}: no AWS credentials were found. {_NO_KEYS}") from None
        except BotoCoreError as error:
            raise StorageError(f"{lead}: {error}") from None
