"""Build what each node installs: das and its libraries as wheels for Amazon Linux 2023, and the scripts around them.

Wheels are chosen by their platform tags, so this needs neither a container nor a machine like the cluster's.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON = (3, 11)
GLIBC_MINOR = 34  # Amazon Linux 2023 has glibc 2.34
SOURCE_ONLY = "antlr4-python3-runtime"  # Hydra needs it. It is pure Python, so a wheel made here serves anywhere.


class BuildError(Exception):
    pass


def build(output: Path, architecture: str) -> Path:
    """A new folder in `output`, named by its contents so that an upload never changes what a running cluster uses."""
    if sys.version_info[:2] != PYTHON:  # pip decides which dependencies apply by the Python that runs it
        raise BuildError("The cluster has Python 3.11, and this is another. Run: python3.11 -m deploy.emr.build")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        folder = Path(scratch, "build")
        _make_wheel(Path(scratch, "source"), folder / "wheels")
        _fetch_libraries(folder / "wheels", architecture)
        finished = output / complete(folder, architecture)
        return finished if finished.exists() else folder.rename(finished)


def libraries() -> list[str]:
    """EMR supplies its own PySpark, which must match its JVM."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [requirement for requirement in project["dependencies"] if not requirement.startswith("pyspark")]


def platforms(architecture: str) -> list[str]:
    """pip does not infer the older manylinux tags from a newer one."""
    versions = [*(f"_2_{minor}" for minor in range(GLIBC_MINOR, 16, -1)), "2014"]
    return [f"manylinux{version}_{architecture}" for version in versions]


def complete(folder: Path, architecture: str) -> str:
    """Add the scripts and the digests to a folder that holds `wheels`, and return the build's name."""
    for script in (*(ROOT / "deploy/emr/node").iterdir(), ROOT / "jobs/scheduled.py"):
        shutil.copy(script, folder)
    (folder / "architecture").write_text(architecture)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files)
    (folder / "SHA256SUMS").write_text(sums)
    return hashlib.sha256(sums.encode()).hexdigest()[:16]


def _make_wheel(source: Path, wheels: Path) -> None:
    """From a copy, because setuptools would add whatever an earlier build left in the checkout."""
    for name in ("das", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    _pip("wheel", "--no-deps", f"--wheel-dir={wheels}", str(source), SOURCE_ONLY)


def _fetch_libraries(wheels: Path, architecture: str) -> None:
    target = ["--only-binary=:all:", *(f"--platform={tag}" for tag in platforms(architecture))]
    _pip("download", *target, f"--find-links={wheels}", f"--dest={wheels}", *libraries())


def _pip(command: str, *arguments: str) -> None:
    options = ["--quiet", "--disable-pip-version-check", f"--constraint={ROOT / 'constraints.txt'}"]
    if subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], stdout=sys.stderr).returncode:
        raise BuildError(
            f"`pip {command}` failed, as it says above. Check that the package index can be reached, and that each "
            "version in constraints.txt has a wheel for this architecture."
        )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python3.11 -m deploy.emr.build", description=__doc__)
    parser.add_argument("--architecture", choices=("x86_64", "aarch64"), default="x86_64", help="of the instances")
    parser.add_argument("--output", type=Path, default=ROOT / "dist/emr", help="default: dist/emr")
    options = parser.parse_args(arguments)
    try:
        folder = build(options.output, options.architecture)
    except (BuildError, OSError) as error:
        print(f"build: {error}", file=sys.stderr)
        return 1
    print(f"The build is in {folder}. Its name:", file=sys.stderr)
    print(folder.name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
