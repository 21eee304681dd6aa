"""New environments with a clickloop of their own."""

import subprocess
import sys
import sysconfig

from tests.support.processes import environment


def run(*command, env=None, **options):
    """The output of a command that must succeed."""
    env = environment() if env is None else env
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, source):
    """Returns its `clickloop` command. The dependencies are borrowed from this environment."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(python, "-c", "import clickloop; print(clickloop.__file__)", cwd=folder)
    assert where.startswith(str(packages))
    return folder / "bin" / "clickloop"
