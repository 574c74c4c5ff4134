"""Digests of files, by which every later read is checked."""

import hashlib
import json
from typing import IO, Any, TypeAlias, TypedDict

import pyarrow as pa

Data: TypeAlias = bytes | pa.Buffer


class Digest(TypedDict):
    """What identifies a file's content."""

    sha256: str
    bytes: int


Digests = dict[str, Digest]


def digest(data: Data) -> Digest:
    """Take the digest of some bytes."""
    return {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}


def json_bytes(document: Any) -> bytes:
    """Write a document as JSON, in the one form that all our files have."""
    return (json.dumps(document, indent=1) + "\n").encode()


def stream_digest(stream: IO[bytes]) -> Digest:
    """Take the digest of all that is left in a stream."""
    sha, size = hashlib.sha256(), 0
    while chunk := stream.read(1 << 22):
        sha.update(chunk)
        size += len(chunk)
    return {"sha256": sha.hexdigest(), "bytes": size}
