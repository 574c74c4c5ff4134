"""Folders on S3. `create` is a conditional write, and S3 refuses an upload that fails the checksum sent with it."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import boto3
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    FlexibleChecksumError,
    HTTPClientError,
    IncompleteReadError,
)
from urllib3.exceptions import HTTPError

from das.errors import BadInput
from das.files.digests import Data
from das.files.folder import Folder
from das.files.ranges import Ranges

_ATTEMPTS = 8
_FIRST_WAIT = 0.05  # seconds; each wait is twice the last
_KEYS_PER_DELETE = 1000  # S3's limit
_BROKEN_BODY = (IncompleteReadError, FlexibleChecksumError, HTTPClientError, HTTPError)


@cache
def client() -> Any:
    """Give this process's S3 client, which retries failed requests."""
    return boto3.client("s3", config=Config(retries={"mode": "standard", "max_attempts": _ATTEMPTS}))


def status_of(error: ClientError) -> int:
    """Give the HTTP status of a failed request."""
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@dataclass(frozen=True)
class S3Folder(Folder):
    """The objects of a bucket below one prefix."""

    uri: str

    @property
    def bucket(self) -> str:
        """The bucket's name."""
        return self.uri.split("/")[2]

    def address(self, name: str) -> dict[str, str]:
        """Give a file's bucket and key, as boto3's arguments."""
        return {"Bucket": self.bucket, "Key": "/".join(part for part in (*self.uri.split("/")[3:], name) if part)}

    def open(self, name: str) -> IO[bytes]:
        """Open one version of an object. If that is replaced meanwhile, reading fails."""
        with self.reporting(name):
            head = client().head_object(**self.address(name))

        def fetch(start: int, stop: int) -> bytes:
            return self.download(name, length=stop - start, Range=f"bytes={start}-{stop - 1}", IfMatch=head["ETag"])[0]

        return io.BufferedReader(Ranges(head["ContentLength"], fetch), 1 << 20)

    def read(self, name: str) -> bytes:
        """Read a whole object in one request."""
        return self.download(name)[0]

    def download(self, name: str, length: int | None = None, **request: str) -> tuple[bytes, dict[str, Any]]:
        """Fetch the whole body of a request, and its reply. boto3 repeats a request, but not a broken body."""
        with self.reporting(name):
            for attempt in range(_ATTEMPTS):
                reply = client().get_object(**self.address(name), **request)
                with suppress(*_BROKEN_BODY):
                    data = reply["Body"].read()
                    if len(data) == (length or reply.get("ContentLength") or self.size(name)):
                        return data, reply
                time.sleep(_FIRST_WAIT * 2**attempt)
        raise OSError(f"S3 sent only part of {self.uri}/{name}, {_ATTEMPTS} times")

    def write(self, name: str, data: Data) -> None:
        """Write a file, in place of any that has its name."""
        with self.reporting(name):
            client().put_object(**self.address(name), Body=bytes(data))

    def upload(self, name: str, source: IO[bytes]) -> None:
        """Write a file from a stream."""
        with self.reporting(name):
            try:
                client().upload_fileobj(source, **self.address(name))  # in parts, as one request stops at 5 GB
            except S3UploadFailedError as error:
                raise OSError(f"S3 did not take {self.uri}/{name}: {error}") from None

    def create(self, name: str, data: Data) -> bool:
        """Write a file only if it does not exist, and say whether this call did."""
        with self.reporting(name):
            for attempt in range(_ATTEMPTS):
                try:
                    client().put_object(**self.address(name), Body=bytes(data), IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if status_of(error) == 412:
                        return False
                    if status_of(error) != 409:  # 409: a rival write is in flight, and may yet fail
                        raise
                    time.sleep(_FIRST_WAIT * 2**attempt)
        raise OSError(f"S3 kept reporting a conflict on {self.uri}/{name}")

    def make_folder(self, name: str) -> None:
        """Make a folder that exists though no file is in it."""
        self.write(f"{name}/", b"")

    def exists(self, name: str) -> bool:
        """Say whether there is a file of this name."""
        try:
            with self.reporting(name):
                client().head_object(**self.address(name))
        except FileNotFoundError:
            return False
        return True

    def stamp(self, name: str) -> str:
        """Give an object's ETag."""
        with self.reporting(name):
            return client().head_object(**self.address(name))["ETag"]

    def size(self, name: str) -> int:
        """Give a file's size in bytes."""
        with self.reporting(name):
            return client().head_object(**self.address(name))["ContentLength"]

    def modified(self, name: str) -> float:
        """Give the time of a file's last write, in seconds since 1970."""
        with self.reporting(name):
            return client().head_object(**self.address(name))["LastModified"].timestamp()

    def list(self, under: str = "") -> dict[str, int]:
        """Give the size of every file below the folder `under`, by name, in order."""
        root, prefix = self._prefix(""), self._prefix(under)
        with self.reporting(under):
            pages = client().get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            found = [item for page in pages for item in page.get("Contents", ()) if not item["Key"].endswith("/")]
        return {item["Key"][len(root) :]: item["Size"] for item in found}

    def delete(self, name: str = "") -> None:
        """Remove a file or a folder, if it is there."""
        names = [*self.list(name)]
        if name:
            names.append(name)
        keys = [{"Key": self.address(each)["Key"]} for each in names]
        with self.reporting(name):
            for start in range(0, len(keys), _KEYS_PER_DELETE):
                some = keys[start : start + _KEYS_PER_DELETE]
                reply = client().delete_objects(Bucket=self.bucket, Delete={"Objects": some})
                if reply.get("Errors"):
                    raise OSError(f"S3 would not delete under {self.uri}/{name}: {reply['Errors'][0]['Code']}")

    def is_versioned(self) -> bool:
        """Say whether the bucket keeps, or once kept, the versions of deleted objects."""
        with self.reporting(""):
            return "Status" in client().get_bucket_versioning(Bucket=self.bucket)

    def _prefix(self, under: str) -> str:
        """Give what the keys below a folder begin with."""
        key = self.address(under)["Key"]
        return f"{key}/" if key else ""

    @contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Turn boto3's errors into those that a local disk would raise."""
        try:
            yield
        except ClientError as error:
            if error.response["Error"]["Code"] == "NoSuchBucket":
                raise BadInput(f"There is no bucket {self.bucket}. Check the name, or create it.") from None
            if status_of(error) == 412:
                raise OSError(f"S3 says that {self.uri}/{name} was replaced while it was being read") from None
            kind = FileNotFoundError if status_of(error) == 404 else OSError
            raise kind(f"S3 answered {error.response['Error']['Code']} for {self.uri}/{name}") from None
        except BotoCoreError as error:
            raise OSError(f"S3 could not be used for {self.uri}/{name}: {error}") from None
