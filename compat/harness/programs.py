"""What happens when a suite needs a program that is not installed."""

import os
import shutil
import sys

DEBIAN_PACKAGES = {
    "java": "default-jdk-headless",
    "javac": "default-jdk-headless",
    "keytool": "default-jdk-headless",
    "mvn": "maven",
    "systemd-analyze": "systemd",
    "etcd": "etcd-server",
    "go": "golang-go",
    "node": "nodejs",
}


def require(program):
    """Return the program's path, or end the test or script with a line on what to install."""
    package = DEBIAN_PACKAGES.get(program, program)
    message = f"{program} is not on the PATH: install it (on Debian, apt install {package})"
    return shutil.which(program) or give_up(message)


def give_up(message):
    # The first is set while a test or fixture runs, the second during collection too.
    if not {"PYTEST_CURRENT_TEST", "PYTEST_VERSION"} & os.environ.keys():
        sys.exit(message)

    import pytest

    # A skip in CI would let a whole suite stop running without anyone noticing.
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message, allow_module_level=True)
