"""Finding the programs that tests need, and what happens when one is missing."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

HOW_TO_INSTALL = {
    "java": "apt install openjdk-17-jre-headless",
    "mvn": "apt install maven",
    "promtool": "apt install prometheus",
    "valkey-server": "micromamba create -p ~/.cache/clickloop/valkey -c conda-forge valkey-server",
}


def cache_folder() -> Path:
    """Where downloads are kept, outside the checkout."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clickloop"


def require(program: str) -> str:
    """Return the program's path; without it, skip the test, or fail it in CI."""
    path = shutil.which(program)
    if path is None and program == "valkey-server":
        path = shutil.which(program, path=cache_folder() / "valkey" / "bin")
    if path is None:
        command = HOW_TO_INSTALL.get(program, f"apt install {program}")
        unavailable(f"{program} is missing: {command}")
    return path


def unavailable(reason: str) -> NoReturn:
    """Skip the test, except in CI, where a skip would pass for a success."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
