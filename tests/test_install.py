"""The package works away from the checkout, however it was installed."""

import re
import sys

import pytest

from tests.deploy import ROOT
from tests.deploy.installing import install, run


def gains(table, policy):
    """In percent over random: for the whole run, and for its last third."""
    (row,) = [line for line in table.splitlines() if f"│ {policy}" in line]
    return [int(gain) for gain in re.findall(r"([+-]\d+)%", row)]


def test_the_demo_of_a_wheel_ends_with_both_policies_clearly_ahead_of_random(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    patient = "--seconds", "240"  # so that a busy machine sees as many customers as an idle one
    table = run(install(tmp_path / "env", wheel), "demo", *patient, cwd=tmp_path)
    assert min(gains(table, "Bandit")) > 50
    assert gains(table, "DEERS")[1] > 50
    assert (tmp_path / "clickloop-demo.png").read_bytes().startswith(b"\x89PNG")


def test_an_install_from_git_runs_the_demo(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    script = install(tmp_path / "env", f"git+{ROOT.as_uri()}")
    assert min(gains(run(script, "demo", "--seconds", "1", cwd=tmp_path), "Bandit")) > 50
