"""Apache's Kafka broker, fetched once by Maven as pom.xml describes."""

import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.servers.programs import cache_folder, require, unavailable

POM = Path(__file__).with_name("pom.xml")
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def kafka_classpath() -> str:
    jars = cache_folder() / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.is_dir():
        _fetch(jars)
    return str(jars / "*")


def _fetch(jars: Path) -> None:
    maven = require("mvn")
    jars.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place whole, so that an interrupted download never looks finished.
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        fetched = Path(scratch) / "jars"
        command = [maven, "-B", "-q", "-f", POM, COPY_DEPENDENCIES, f"-DoutputDirectory={fetched}"]
        if subprocess.run(command, stdin=subprocess.DEVNULL).returncode != 0:
            unavailable(
                f"Maven could not fetch Kafka: see why with `mvn -f {POM} dependency:resolve`"
            )
        with suppress(OSError):  # another run got there first
            fetched.rename(jars)
