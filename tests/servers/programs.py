"""Finding the programs that tests need, and what happens when one is missing."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

# Where the package is not named after the program.
DEBIAN_PACKAGES = {
    "chromedriver": "chromium-driver",
    "java": "openjdk-17-jre-headless",
    "mvn": "maven",
    "promtool": "prometheus",
}
# What Debian lacks: each program's folder in the cache, and its package.
CONDA_FORGE = {
    "docker-compose": ("compose", "docker-compose"),
    "etcd": ("etcd", "etcd"),
    "helm": ("helm", "kubernetes-helm"),
    "kube-apiserver": ("kubernetes", "kubernetes-server"),
    "kube-controller-manager": ("kubernetes", "kubernetes-server"),
    "kubectl": ("kubectl", "kubernetes-client"),
    "valkey-cli": ("valkey", "valkey-server"),
    "valkey-server": ("valkey", "valkey-server"),
}


def cache_folder() -> Path:
    """Where downloads are kept, outside the checkout."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clickloop"


def require(program: str) -> str:
    """Return the program's path; without it, skip the test, or fail it in CI."""
    path = shutil.which(program)
    command = f"apt install {DEBIAN_PACKAGES.get(program, program)}"
    if program in CONDA_FORGE:
        folder, package = CONDA_FORGE[program]
        path = path or shutil.which(program, path=cache_folder() / folder / "bin")
        command = f"micromamba create -p {cache_folder() / folder} -c conda-forge {package}"
    if path is None:
        unavailable(f"{program} is missing: {command}")
    return path


def unavailable(reason: str) -> NoReturn:
    """Skip the test, except in CI, where a skip would pass for a success."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
