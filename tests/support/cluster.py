"""A Spark standalone master and two workers on loopback, which can import das only from an archive sent with a job."""

import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import urllib.request
import venv
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy
import pyspark
from helpers import ROOT
from processes import wait_for

SPARK_BIN = Path(pyspark.__file__).parent / "bin"


def pack_environment(folder):
    """A virtual environment with the wheel installed in it. To save time, it borrows the libraries of this one."""
    source, environment = folder / "source", folder / "environment"
    source.mkdir()
    subprocess.run(
        ["cp", "-r", *(ROOT / name for name in ("das", "conf", "pyproject.toml", "README.md")), source], check=True
    )
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/python*/site-packages"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", packages, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    (packages / "libraries.pth").write_text(str(Path(numpy.__file__).parents[1]))
    # Keep the compiled kernels, which Numba accepts if the sources have the same times.
    subprocess.run(["cp", "-rp", ROOT / "das", packages], check=True)
    with tarfile.open(folder / "environment.tar.gz", "w:gz", compresslevel=1, dereference=True) as archive:
        archive.add(environment, ".", filter=lambda member: None if member.name == "./lib64" else member)
    return folder / "environment.tar.gz"


@dataclass
class Standalone:
    url: str
    archive: Path
    env: dict
    workers: list

    def submit(self, job, *arguments, conf=(), **options):
        settings = (
            "spark.pyspark.python=./environment/bin/python",
            f"spark.pyspark.driver.python={sys.executable}",
            "spark.driver.host=127.0.0.1",
            "spark.executor.memory=512m",
            *conf,
        )
        command = [SPARK_BIN / "spark-submit", "--master", self.url, "--archives", f"{self.archive}#environment"]
        command += [part for setting in settings for part in ("--conf", setting)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": self.env} | options
        return subprocess.Popen([*command, job, *map(str, arguments)], **options)


@contextmanager
def standalone(folder):
    env = os.environ | {
        "SPARK_HOME": str(SPARK_BIN.parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "local"),
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false",
    }
    env.pop("PYSPARK_PYTHON", None)
    started = []

    def start(role, host, *arguments):
        command = [
            SPARK_BIN / "spark-class",
            f"org.apache.spark.deploy.{role}",
            "--host",
            host,
            *map(str, arguments),
        ]
        with (folder / f"daemon-{len(started)}.log").open("w") as log:
            started.append(
                subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log, start_new_session=True)
            )

    def are_ready():
        with suppress(OSError, ValueError):
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{page}/json/")
            return json.load(reply)["aliveworkers"] == 2

    try:
        # The master picks its ports, as one chosen for it could be taken before it binds.
        start("master.Master", "127.0.0.1", "--port", 0, "--webui-port", 0)
        archive, bound = pack_environment(folder), r"(?s)'sparkMaster' on port (\d+)\..*'MasterUI' on port (\d+)\."
        port, page = wait_for(lambda: re.search(bound, (folder / "daemon-0.log").read_text())).groups()
        url = f"spark://127.0.0.1:{port}"
        # Spark speculates a task only on another host, so the second worker has the loopback's other name.
        for worker, host in (("a", "127.0.0.1"), ("b", "localhost")):
            resources = "--cores", 1, "--memory", "1g", "--webui-port", 0, "--work-dir", folder / worker
            start("worker.Worker", host, *resources, url)
        wait_for(are_ready)
        yield Standalone(url, archive, env, started[1:])
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
