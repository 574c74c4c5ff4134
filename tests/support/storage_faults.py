"""Breaking one read or write of a run, on a disk or on S3."""

import errno
import io
import os
import stat
import threading
from dataclasses import dataclass, field

import boto3
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from das.files import s3
from das.files.disk import LocalFolder

FAIL, CUT, DAMAGE = "fails", "is cut short", "is damaged"
ROT = "is damaged once it is in place"


def spoiled(data, how):
    """The first half of the bytes, or all with one bit changed. In text, the change gives other valid text."""
    if how == CUT:
        return data[: data.rfind(b"\n", 0, len(data) // 2) + 1 or len(data) // 2]
    middle = len(data) // 2
    at = next((i for i in range(middle, len(data)) if data[i : i + 1] in b"01"), middle) if data.isascii() else middle
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] if data else data


@dataclass
class Injector:
    """Counts the operations, and says which one to break."""

    number: int = -1
    how: str = FAIL
    seen: list = field(default_factory=list)

    def fault(self, kind, name):
        self.seen.append((kind, name))
        return self.how if len(self.seen) - 1 == self.number else None

    def faults(self):
        """Every operation seen, with each way in which it can break.

        A ledger's entry can never be written again, so only damage on the way to its place can be made good.
        """
        for number, (kind, name) in enumerate(self.seen):
            ways = {"read": [FAIL, CUT, DAMAGE], "write": [FAIL, CUT, DAMAGE], "other": [FAIL], "placing": [FAIL, ROT]}
            yield from ((number, how) for how in ways[kind] if not (how == ROT and "ledger" in name))


def break_disk(patch, injector):
    real_open, real_sync, real_delete = LocalFolder.open, os.fsync, LocalFolder.delete

    def fail():
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    def opening(folder, name):
        stream = real_open(folder, name)
        if how := injector.fault("read", f"{folder.uri}/{name}"):
            with stream:
                return fail() if how == FAIL else io.BytesIO(spoiled(stream.read(), how))
        return stream

    def syncing(descriptor):
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and (how := injector.fault("write", "")):
            data = fail() if how == FAIL else spoiled(os.pread(descriptor, status.st_size, 0), how)
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, data, 0)
        real_sync(descriptor)

    def deleting(folder, name=""):
        return fail() if injector.fault("other", f"{folder.uri}/{name}") else real_delete(folder, name)

    def placing(move):
        def moving(source, target):
            how = injector.fault("placing", str(target))
            move(source, target)
            if how == FAIL:
                fail()
            elif how == ROT:
                target.write_bytes(spoiled(target.read_bytes(), how))

        return moving

    patch.setattr(LocalFolder, "open", opening)
    patch.setattr(LocalFolder, "delete", deleting)
    patch.setattr(os, "fsync", syncing)
    for name in ("link", "replace"):
        patch.setattr(os, name, placing(getattr(os, name)))


def break_s3(patch, injector):
    """Below boto3, where its requests go to the network."""
    session, behind_its_back = s3.client()._endpoint.http_session, boto3.client("s3")
    real_send = session.send

    def reply(request, status, headers, body):
        raw = HTTPResponse(io.BytesIO(body), preload_content=False)
        return AWSResponse(request.url, status, headers, raw)

    def refusal(request, status, code):
        return reply(request, status, {}, f"<Error><Code>{code}</Code></Error>".encode())

    def get(request, how):
        response = real_send(request)
        if not how or response.status_code >= 300:
            return response
        return reply(request, response.status_code, response.headers, spoiled(response.content, how))

    def put(request, how, path):
        if how:  # S3 compares the body with the checksum that came with it. moto does not.
            assert "x-amz-checksum-crc32" in {name.lower() for name in request.headers}
            return refusal(request, 400, "BadDigest")
        how = injector.fault("placing", path)
        response = real_send(request)
        if how == ROT and response.status_code == 200:
            address = dict(zip(("Bucket", "Key"), path.replace("%3D", "=").split("/", 1)))
            behind_its_back.put_object(
                **address, Body=spoiled(behind_its_back.get_object(**address)["Body"].read(), how)
            )
        return refusal(request, 403, "TheReplyWasLost") if how == FAIL else response

    def send(request):
        path = request.url.split("/", 3)[3]
        if path.endswith("/lock") and threading.current_thread() is not threading.main_thread():
            return real_send(request)  # how often a lock is renewed depends on the clock
        is_download = request.method == "GET" and "?" not in path
        how = injector.fault("read" if is_download else "write" if request.method == "PUT" else "other", path)
        if how == FAIL:
            return refusal(request, 403, "AccessDenied")
        if request.method == "PUT":
            return put(request, how, path)
        return get(request, how) if is_download else real_send(request)

    patch.setattr(session, "send", send)
