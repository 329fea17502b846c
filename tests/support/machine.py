"""What tests need of the machine: peer programs, free ports and the real data."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

REAL_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def program(name, *folders):
    """The path of a peer program. Without it the test skips, or fails in CI."""
    search = os.pathsep.join([*map(str, folders), "/usr/bin", "/usr/sbin", os.environ["PATH"]])
    if found := shutil.which(name, path=search):  # /usr/bin first: pynetdicom has a storescu too
        return found
    not_installed(name)


def not_installed(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def real_data(name):
    path = REAL_DATA / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the checkout")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, timeout_s=60):
    """The first true value of `condition()`, for state that lives in another process."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.05)
    return value
