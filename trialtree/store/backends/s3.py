"""The storage backend for S3, and for any S3-compatible server with conditional writes."""

import itertools
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from trialtree.errors import InputError, StorageError
from trialtree.store.backends.base import Entry
from trialtree.store.backends.local import DRAFTS
from trialtree.store.backends.s3_retries import Retries, is_passing
from trialtree.values.streams import CHUNK_BYTES

Keys = dict[str, str | None]
"""AWS credentials, by the names that botocore gives their parts."""

PART_BYTES = 16 * 2**20
"""The size of the first parts of an upload. An object that is smaller takes one request."""
BORROWED_KEYS_LIFETIME = timedelta(minutes=16)
"""botocore renews credentials 15 minutes early, so this refetches borrowed ones each minute."""
_NOT_FOUND = ("404", "NoSuchKey")
_ALREADY_EXISTS = ("PreconditionFailed",)
_UPLOAD = re.compile(rf"{DRAFTS}/(.+)\?uploadId=(.+)")
"""The name under which an unfinished upload is listed and deleted."""
_LARGE_FILES = ("blobs/", "checkpoints/", "damaged/")
"""The folders whose uploads count as the store's. The bucket may hold others' uploads too."""
_KEYS_HINT = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."


class Bucket:
    """A store's files in an S3 bucket.

    Credentials and `AWS_ENDPOINT_URL` are looked up as AWS's own tools do. Credentials are never
    pickled.
    """

    def __init__(self, uri: str) -> None:
        if "@" in uri or "?" in uri:
            raise InputError(f"an S3 store's URI can't hold credentials or options. {_KEYS_HINT}")
        if not (parts := re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", uri.rstrip("/"))):
            raise InputError(
                f"the store {uri} must have the form s3://BUCKET or s3://BUCKET/FOLDER."
            )
        self.uri, self.bucket = parts[0], parts[1]
        self._prefix = f"{parts[2]}/" if parts[2] else ""
        self._server: dict[str, str | None] = {}
        self._authorities: str | None = None
        self._lender: Callable[[], Keys] | None = None
        self._retries = Retries()

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the endpoint, region and CA bundle, so that another process reaches the server.

        The bundle goes as text, because another machine may lack its file.
        """
        meta = self._client.meta
        endpoint = None if _is_amazons(meta.endpoint_url) else meta.endpoint_url
        bundle = self._session.get_config_variable("ca_bundle")
        if self._authorities is None and bundle and os.path.isfile(bundle):
            self._authorities = Path(bundle).read_text(errors="replace")
        state = {k: v for k, v in vars(self).items() if k not in ("_client", "_session")}
        server = {"endpoint_url": endpoint, "region_name": meta.region_name}
        return state | {"_server": server, "_lender": None}

    def keys(self) -> Keys:
        """Return this process's credentials, for another process to borrow."""
        with self._storage_errors("reach"):
            keys = self._session.get_credentials().get_frozen_credentials()
        return {"access_key": keys.access_key, "secret_key": keys.secret_key, "token": keys.token}

    def borrow(self, lender: Callable[[], Keys]) -> None:
        """Get credentials by calling `lender`, because Ray's workers on AWS have none."""
        self._lender = self._lender or lender

    def read(self, name: str) -> bytes | None:
        """Return the object's contents, or None if it does not exist."""
        with self._storage_errors("read", _NOT_FOUND):
            return b"".join(self._download(name, None))
        return None

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield the object's contents a part at a time, or nothing if it does not exist."""
        with self._storage_errors("read", _NOT_FOUND):
            yield from self._download(name, CHUNK_BYTES)

    def size(self, name: str) -> int | None:
        """Return the object's size in bytes, or None if it does not exist."""
        with self._storage_errors("read", _NOT_FOUND):
            return int(self._client.head_object(**self._location(name))["ContentLength"])
        return None

    def write(self, name: str, data: bytes | Iterable[bytes], *, replace: bool) -> bool:
        """Upload an object. Without `replace`, keep an existing one and return False."""
        parts = _parts([data] if isinstance(data, bytes) else data)
        location = self._location(name)
        with self._storage_errors("write to", _ALREADY_EXISTS):
            if not replace:  # In one request, because a conflict would void an upload's parts.
                self._client.put_object(Body=b"".join(parts), IfNoneMatch="*", **location)
            elif len(first := next(parts)) < PART_BYTES:
                self._client.put_object(Body=first, **location)
            else:
                self._upload(itertools.chain([first], parts), location)
            return True
        return False

    def delete(self, name: str) -> None:
        """Delete the object or the unfinished upload, if it exists."""
        with self._storage_errors("delete from", ("NoSuchUpload",)):
            if draft := _UPLOAD.fullmatch(name):
                self._client.abort_multipart_upload(UploadId=draft[2], **self._location(draft[1]))
            else:
                self._client.delete_object(**self._location(name))

    def move(self, name: str, to: str) -> None:
        """Copy the object to a new name and delete the original, if it exists."""
        with self._storage_errors("write to", _NOT_FOUND):
            self._client.copy(self._location(name), **self._location(to))
        self.delete(name)

    def user(self) -> str:
        """Return "", because a bucket does not tell its users apart."""
        return ""

    def top(self) -> Iterator[str]:
        """Yield the names of the first thousand objects and folders at the top."""
        with self._storage_errors("read"):
            page = self._client.list_objects_v2(
                Bucket=self.bucket, Prefix=self._prefix, Delimiter="/"
            )
        keys = [item["Key"] for item in page.get("Contents", ())]
        keys += [item["Prefix"] for item in page.get("CommonPrefixes", ())]
        # An empty folder that S3's console has made is an object with the prefix as its key.
        yield from filter(None, (key.removeprefix(self._prefix).rstrip("/") for key in keys))

    def list(self, folder: str) -> Iterator[Entry]:
        """Yield every object under the prefix `folder/`."""
        with self._storage_errors("read"):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=f"{self._prefix}{folder}/"):
                for item in page.get("Contents", ()):
                    name = item["Key"].removeprefix(self._prefix)
                    yield Entry(name, item["Size"])

    def _download(self, name: str, chunk_bytes: int | None) -> Iterator[bytes]:
        """Yield an object in chunks of this size, or whole. Continue a body that is cut short.

        botocore's retries end when the headers arrive.
        """
        from botocore.exceptions import HTTPClientError, IncompleteReadError

        received, attempts = 0, 0
        rest: dict[str, str] = {}
        while True:
            answer = self._client.get_object(**self._location(name), **rest)
            try:
                with closing(answer["Body"]) as body:
                    while chunk := body.read(chunk_bytes):
                        yield chunk
                        received, attempts = received + len(chunk), 0
                        rest = {"Range": f"bytes={received}-", "IfMatch": answer["ETag"]}
                return
            except (HTTPClientError, IncompleteReadError) as error:
                attempts += 1
                if (seconds := self._retries.pause(attempts, type(error).__name__)) is None:
                    raise
                time.sleep(seconds)

    def drafts(self) -> Iterator[Entry]:
        """Yield the uploads that killed writers have left, if the server will list them."""
        with self._storage_errors("read", ("AccessDenied", "NotImplemented")):
            pages = self._client.get_paginator("list_multipart_uploads")
            found = pages.paginate(Bucket=self.bucket, Prefix=self._prefix).search("Uploads")
            for upload in filter(None, found):
                name, id_ = upload["Key"].removeprefix(self._prefix), upload["UploadId"]
                if name.startswith(_LARGE_FILES):
                    parts = self._client.get_paginator("list_parts")
                    sizes = parts.paginate(UploadId=id_, **self._location(name))
                    size = sum(filter(None, sizes.search("Parts[].Size")))
                    yield Entry(f"{DRAFTS}/{name}?uploadId={id_}", size)

    def _upload(self, parts: Iterable[bytes], location: dict[str, str]) -> None:
        """Upload an object in parts. If that fails, remove them, because they would be billed."""
        client, sent = self._client, []
        upload = location | {"UploadId": client.create_multipart_upload(**location)["UploadId"]}
        try:
            for number, part in enumerate(filter(None, parts), 1):
                answer = client.upload_part(Body=part, PartNumber=number, **upload)
                sent.append({"PartNumber": number, "ETag": answer["ETag"]})
            client.complete_multipart_upload(MultipartUpload={"Parts": sent}, **upload)
        except BaseException:
            self._retries.patient = False  # What can't be removed now is left for `gc`.
            with suppress(StorageError), self._storage_errors("write to"):
                client.abort_multipart_upload(**upload)
            raise

    def _location(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + name}

    @cached_property
    def _session(self) -> Any:
        import botocore.session
        from botocore.credentials import CredentialResolver, DeferredRefreshableCredentials

        session = botocore.session.get_session()
        if lender := self._lender:

            def fetch_keys() -> Keys:
                return lender() | {
                    "expiry_time": (datetime.now(UTC) + BORROWED_KEYS_LIFETIME).isoformat()
                }

            class Borrowed(CredentialResolver):
                def load_credentials(self) -> Any:
                    return DeferredRefreshableCredentials(fetch_keys, "borrowed")

            session.register_component("credential_provider", Borrowed([]))
        return session

    @cached_property
    def _client(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=10, retries={"mode": "standard", "total_max_attempts": 1})
        session = boto3.Session(botocore_session=self._session)
        server = self._server | {"verify": self._authorities and _file_of(self._authorities)}
        client = session.client("s3", config=config, **server)
        if not _is_amazons(client.meta.endpoint_url):
            # Some servers refuse boto's trailing checksums. The store's files have their own.
            plain = Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            )
            client = session.client("s3", config=config.merge(plain), **server)
        client.meta.events.register("needs-retry.s3", self._retries.on_needs_retry)
        return client

    @contextmanager
    def _storage_errors(self, verb: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        """Turn boto's errors into `StorageError`s, and suppress the `expected` error codes."""
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        failure = f"can't {verb} the store {self.uri}"
        try:
            yield
        except ClientError as error:
            # Report only the code, because the server's message may quote an access key.
            if (code := error.response["Error"]["Code"]) == "NoSuchBucket":
                raise StorageError(
                    f"{failure}: the bucket {self.bucket} does not exist."
                ) from None
            if code not in expected:
                advice = "Check the credentials and their permissions on the bucket."
                if code == "NotImplemented":
                    advice = "The store needs a server that honours If-None-Match."
                if is_passing(error.response):
                    self._retries.patient = False
                    advice = "Stored results are intact. Run again when the server is back."
                raise StorageError(f"{failure}: the server returned {code}. {advice}") from None
        except NoCredentialsError:
            raise StorageError(f"{failure}: no AWS credentials were found. {_KEYS_HINT}") from None
        except BotoCoreError as error:
            self._retries.patient = False
            raise StorageError(f"{failure}: {error}") from None
        self._retries.patient = True


def _is_amazons(endpoint: str) -> bool:
    return endpoint.endswith(".amazonaws.com")


@cache
def _file_of(text: str) -> str:
    """Return the path of a file in this process's memory that holds `text`."""
    with open(descriptor := os.memfd_create("ca-bundle"), "w", closefd=False) as file:
        file.write(text)
    return f"/proc/self/fd/{descriptor}"


def _parts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join chunks into the parts of an upload. They grow, because S3 allows only 10,000."""
    held, size, count = [], 0, 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk)) >= PART_BYTES << count // 1000:
            yield b"".join(held)
            held, size, count = [], 0, count + 1
    yield b"".join(held)
