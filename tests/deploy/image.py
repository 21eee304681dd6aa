"""The Dockerfile's wheel, environment and entry point, in a folder instead of an image."""

import json
import re
import shlex
import shutil
import sys

from tests.deploy import DEPLOY, ROOT
from tests.deploy.installing import install, run


def instructions(keyword):
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{keyword} (.*)", text, re.MULTILINE)


class Image:
    def __init__(self, folder):
        source, wheels = folder / "source", folder / "wheel"
        _copy_build_context(source)
        (build,) = [each.split() for each in instructions("RUN") if each.startswith("pip wheel")]
        paths = {"/source": source, "/wheel": wheels}
        run(sys.executable, "-m", *(paths.get(word, word) for word in build))
        (wheel,) = wheels.glob("*.whl")
        self.programs = install(folder / "env", wheel).parent
        self.entrypoint = json.loads(instructions("ENTRYPOINT")[0])
        pairs = [pair for line in instructions("ENV") for pair in shlex.split(line)]
        self.environment = dict(pair.split("=") for pair in pairs)


def _copy_build_context(folder):
    folder.mkdir()
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
        else:
            shutil.copy(ROOT / name, folder)
