"""Fixtures for all the tests. Unless a test names an engine, its tasks run in the test's own process."""

import gc
import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from schedules import example_schedule, fire
from tiny import Tiny

from das import api
from das.engine import choice
from das.engine.spark import Spark, java_fault
from das.engine.tasks import IN_PROCESS

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"

# Set before Spark starts, so that its workers inherit them: no client can reach AWS, or look for real credentials.
S3_SOCKET = socket.create_server(("127.0.0.1", 0))
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{S3_SOCKET.getsockname()[1]}",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": "127.0.0.1",
}
# The tests' JVMs do little but start, so this spares them the work that only pays in a long life.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none"


@pytest.fixture(scope="session", autouse=True)
def tasks_in_this_process():
    """There they take no time to start, and a test's patches reach them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "_default", lambda *_: IN_PROCESS)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test can cut the power, and flushing takes a tenth of their time. Other processes still flush."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="session")
def s3():
    command = [sys.executable, Path(__file__).parent / "support/s3_server.py", str(S3_SOCKET.fileno())]
    with subprocess.Popen(command, pass_fds=[S3_SOCKET.fileno()]) as server:
        yield boto3.client("s3")
        server.kill()


@pytest.fixture
def bucket(s3):
    """Each call makes a new one, and gives its URI."""

    def new():
        name = f"test-{secrets.token_hex(6)}"
        s3.create_bucket(Bucket=name)
        return f"s3://{name}"

    return new


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real census data is not beside the checkout")
    return REAL_DATA


@pytest.fixture(scope="session")
def nation(tmp_path_factory):
    """Three made-up states, with about 30,000 persons."""
    folder = tmp_path_factory.mktemp("nation") / "input"
    api.synth(f"output.path={folder}", "scale=0.0001")
    return folder


@pytest.fixture(scope="session")
def release(nation, tmp_path_factory):
    """Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("release") / "persons"
    api.run(f"input.path={nation}", f"output.path={folder}", "noise.test_seed=1")
    return folder


@pytest.fixture(scope="session")
def chain(nation, tmp_path_factory):
    """The folder of the example schedule's four releases."""
    folder = tmp_path_factory.mktemp("chain")
    (shutil.copytree(nation, folder / "inputs/census/first") / "_COMPLETE").touch()
    api.ledger(f"ledger.path={folder}/ledger", "dataset.id=census", "ledger.cap_rho=7.7")
    assert fire(folder, example_schedule(folder)) == 0
    return folder / "releases/census/first"


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


def pytest_addoption(parser):
    parser.addoption("--every-fault", action="store_true", help="break every read and write in turn, and not a sample")
    parser.addoption("--require-java", action="store_true", help="fail without Java, and do not skip Spark's tests")


def pytest_configure(config):
    if config.getoption("--require-java") and (fault := java_fault()):
        raise pytest.UsageError(f"{fault}, and --require-java forbids skipping Spark's tests.")


def pytest_collection_modifyitems(items):
    """Put the longest tests first, Spark's and then S3's, so that both cores end together. Spark's need Java."""
    items.sort(key=lambda item: (item.get_closest_marker("spark") is None, "s3" not in item.nodeid))
    if fault := java_fault():
        for item in items:
            if item.get_closest_marker("spark"):
                item.add_marker(pytest.mark.skip(reason=f"{fault}, and this is a test of Spark."))


def pytest_collection_finish():
    """Spare the garbage collector from going through all that has been imported, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hide Java from a test that is not marked `spark`, from its fixtures and from the processes that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("spark"):
            patch.setenv("JAVA_HOME", os.devnull)
            patch.setattr(Spark, "context", property(lambda _: pytest.fail("Mark a test that uses Spark as `spark`.")))
        return (yield)
