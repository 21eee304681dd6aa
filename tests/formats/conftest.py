import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.mapping import Mapping
from clickloop.producers.formats import Translator
from clickloop.producers.log_file import Encoded, LogFile


class Read:
    """All that a file gave."""

    def __init__(self, path, format_name, **mapping):
        self.file = LogFile(path, Translator(format_name, Mapping(**mapping)))
        self.found = list(self.file)
        self.encoded = [each for each in self.found if isinstance(each, Encoded)]
        self.events = [each.event for each in self.encoded]
        self.reasons = [(reason.first, reason.text) for reason in self.file.reasons]

    @property
    def story(self):
        """In the form of `samples.STORY`, with the items of one moment taken together."""
        moments = {}
        for event in sorted(self.events, key=lambda event: (event.ts, event.position)):
            moments.setdefault((event.type, event.user, event.ts / 1e6), []).extend(event.items)
        return [(kind, user, items, ts) for (kind, user, ts), items in moments.items()]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / f"log [{len(list(tmp_path.iterdir()))}]"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(saved):
    def read_all(source, format_name="csv", **mapping):
        path = saved(source) if isinstance(source, str | bytes) else source
        return Read(path, format_name, **mapping)

    return read_all


@pytest.fixture
def dry_run():
    def run(*arguments):
        command = ["replay", "--dry-run", *map(str, arguments)]
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    return run
