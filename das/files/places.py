"""From the paths and URIs that users give to folders and files."""

from pathlib import Path
from urllib.parse import unquote, urlparse

from das.errors import BadInput
from das.files.disk import LocalFolder
from das.files.folder import Folder


def is_s3(uri: str) -> bool:
    """Say whether a place is on S3."""
    return uri.startswith("s3://")


def bucket_of(uri: str) -> str | None:
    """Give the bucket of a place, or None if it is not on S3."""
    return uri.split("/")[2] if is_s3(uri) else None


def normal_uri(uri: str) -> str:
    """Write a place as an absolute local path, or as s3://bucket/prefix, with no slash at the end."""
    if uri.startswith("file://"):
        uri = unquote(urlparse(uri).path)
    if "://" not in uri:
        return str(Path(uri).expanduser().resolve())
    if not is_s3(uri) or not urlparse(uri).netloc:
        raise BadInput(f"{uri} is not a place that das can use. Give a local path or s3://bucket/prefix.")
    return uri.rstrip("/")


def folder_at(uri: str, scratch: str | None = None, confidential: bool = False) -> Folder:
    """Give the folder at a path or URI, which need not exist. `scratch` and `confidential` matter only on a disk."""
    uri = normal_uri(uri)
    if is_s3(uri):
        from das.files.s3 import S3Folder  # boto3 is slow to import

        return S3Folder(uri)
    for path in (Path(uri), *Path(uri).parents):
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is a file, and a folder is needed there. Give another path.")
    return LocalFolder(uri, scratch or uri, confidential)


def file_at(uri: str) -> tuple[Folder, str]:
    """Split a file's path or URI into its folder and its name."""
    parent, _, name = normal_uri(uri).rpartition("/")
    return folder_at(parent or "/"), name


def read_file(uri: str, key: str, most_bytes: int) -> bytes:
    """Read a small file that the user named with `key`."""
    folder, name = file_at(uri)
    if not folder.exists(name):
        raise BadInput(f"{key}: there is no file {uri}. Check the path.")
    if folder.size(name) > most_bytes:
        raise BadInput(f"{key}: {uri} is over the limit of {most_bytes:,} bytes. Check the path, or shorten the file.")
    return folder.read_twice(name)


def is_within(inner: str, outer: str) -> bool:
    """Say whether the place `inner` is `outer`, or lies below it."""
    return (inner + "/").startswith(outer.rstrip("/") + "/")
