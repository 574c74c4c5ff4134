"""Folders on S3. Each file is one upload, and `create` is a conditional write."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import boto3
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from das.errors import BadInput
from das.store.files import Data, Folder


@cache
def client() -> Any:
    return boto3.client("s3", config=Config(retries={"mode": "standard", "max_attempts": 8}))


def status_of(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@dataclass(frozen=True)
class S3Folder(Folder):
    uri: str

    @property
    def bucket(self) -> str:
        return self.uri.split("/")[2]

    def address(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": "/".join(part for part in (*self.uri.split("/")[3:], name) if part)}

    def open(self, name: str) -> IO[bytes]:
        with self.reporting(name):
            return client().get_object(**self.address(name))["Body"]

    def open_seekable(self, name: str) -> IO[bytes]:
        with self.reporting(name):
            head = client().head_object(**self.address(name))
        return io.BufferedReader(_Ranges(self, name, head["ContentLength"], head["ETag"]), 1 << 20)

    def read(self, name: str) -> bytes:
        with self.reporting(name):
            return self.open(name).read()

    def write(self, name: str, data: Data) -> None:
        with self.reporting(name):
            client().put_object(**self.address(name), Body=bytes(data))

    def upload(self, name: str, source: IO[bytes]) -> None:
        with self.reporting(name):
            try:
                client().upload_fileobj(source, **self.address(name))  # in parts, as one request stops at 5 GB
            except S3UploadFailedError as error:
                raise OSError(f"S3 did not take {self.uri}/{name}: {error}") from None

    def create(self, name: str, data: Data) -> bool:
        with self.reporting(name):
            for attempt in range(8):
                try:
                    client().put_object(**self.address(name), Body=bytes(data), IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if status_of(error) == 412:
                        return False
                    if status_of(error) != 409:  # 409: a rival write is in flight, and may yet fail
                        raise
                    time.sleep(0.1 * 2**attempt)
        raise OSError(f"S3 kept reporting a conflict on {self.uri}/{name}")

    def exists(self, name: str) -> bool:
        try:
            with self.reporting(name):
                client().head_object(**self.address(name))
        except FileNotFoundError:
            return False
        return True

    def stamp(self, name: str) -> str:
        with self.reporting(name):
            return client().head_object(**self.address(name))["ETag"]

    def size(self, name: str) -> int:
        with self.reporting(name):
            return client().head_object(**self.address(name))["ContentLength"]

    def modified(self, name: str) -> float:
        with self.reporting(name):
            return client().head_object(**self.address(name))["LastModified"].timestamp()

    def list(self, under: str = "") -> dict[str, int]:
        root, prefix = (key and key + "/" for key in (self.address("")["Key"], self.address(under)["Key"]))
        with self.reporting(under):
            pages = client().get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            found = [item for page in pages for item in page.get("Contents", ()) if not item["Key"].endswith("/")]
        return {item["Key"][len(root) :]: item["Size"] for item in found}

    def delete(self, name: str = "") -> None:
        keys = [{"Key": self.address(each)["Key"]} for each in [*self.list(name), *([name] if name else [])]]
        with self.reporting(name):
            for start in range(0, len(keys), 1000):
                reply = client().delete_objects(Bucket=self.bucket, Delete={"Objects": keys[start : start + 1000]})
                if reply.get("Errors"):
                    raise OSError(f"S3 would not delete under {self.uri}/{name}: {reply['Errors'][0]['Code']}")

    def is_versioned(self) -> bool:
        with self.reporting(""):
            return "Status" in client().get_bucket_versioning(Bucket=self.bucket)

    @contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Raise what a local disk would."""
        try:
            yield
        except ClientError as error:
            if error.response["Error"]["Code"] == "NoSuchBucket":
                raise BadInput(f"There is no bucket {self.bucket}. Check the name, or create it.") from None
            kind = FileNotFoundError if status_of(error) == 404 else OSError
            raise kind(f"S3 answered {error.response['Error']['Code']} for {self.uri}/{name}") from None
        except BotoCoreError as error:
            raise OSError(f"S3 could not be used for {self.uri}/{name}: {error}") from None


class _Ranges(io.RawIOBase):
    """One version of an object, read in ranges."""

    def __init__(self, folder: S3Folder, name: str, size: int, version: str) -> None:
        self.folder = folder
        self.name = name
        self.size = size
        self.version = version
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        end = min(self.position + len(buffer), self.size)
        if end <= self.position:
            return 0
        with self.folder.reporting(self.name):
            wanted = {"Range": f"bytes={self.position}-{end - 1}", "IfMatch": self.version}
            data = client().get_object(**self.folder.address(self.name), **wanted)["Body"].read()
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
