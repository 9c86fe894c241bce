"""Python packages that cannot share the project's environment, kept in the checkout's cache."""

import subprocess
import sys
import tarfile
from pathlib import Path

from compat.harness.cache import cached


def python_with(*requirements, base=sys.executable):
    """The interpreter of a virtual environment that holds these packages, made on first use."""

    def install(folder):
        subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
        _pip("--python", folder / "bin" / "python", "install", *requirements)

    return cached("python", f"{Path(base).resolve()} {requirements}", install) / "bin" / "python"


def source_of(name, version):
    """The top folder of a package's unpacked source distribution. Copy it before changing it."""

    def unpack(folder):
        _pip("download", "--no-deps", "--no-binary", name, "--dest", folder, f"{name}=={version}")
        [archive] = folder.glob("*.tar.gz")
        with tarfile.open(archive) as files:
            # As an attribute, since the `filter` argument came only with Python 3.11.4.
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(folder / "source")

    [top] = (cached("python", f"{name} {version}", unpack) / "source").iterdir()
    return top


def _pip(*arguments):
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *map(str, arguments)]
    pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{pip.stdout}{pip.stderr}")
