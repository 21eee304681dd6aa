import pytest

from clickloop.clock import DAY, MINUTE
from clickloop.errors import BadInput
from clickloop.settings import load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, **environment):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return load_settings(
            environment=environment | {"CLICKLOOP_CONFIG": str(tmp_path / "c.toml")}
        )

    return load


def test_a_slot_without_settings_is_a_bandit_with_the_defaults(load):
    slot = load("").slot("anything")
    assert (slot.policy, slot.window, slot.order_window) == ("bandit", 30 * MINUTE, 7 * DAY)


def test_variables_override_the_file(load):
    settings = load(
        'port = 1\n[slots.Feed]\npolicy = "deers"\nwindow = "5m"',
        CLICKLOOP_PORT="2",
        CLICKLOOP_SLOTS__FEED__WINDOW="1.5m",
        CLICKLOOP_DATASETS="not a setting",
    )
    assert (settings.port, settings.slot("Feed").window) == (2, 1.5 * MINUTE)
    assert [*settings.deers_slots] == ["Feed"]


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load('\ufeff[slots.a]\r\nwindow = "5m"\r\n') == load('[slots.a]\nwindow = "5m"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour = 1", "colour"),
        ('[slots.a]\nwidnow = "5m"', "widnow"),
        ("[slots.a]\nwindow = 30", r"not a duration.*slots\.a\.window"),
        ('event_retention = "0s"', "at least a second"),
        ('[slots.a]\npolicy = "random"', "policy"),
        ("[slots.a]\nholdout = 2", "holdout"),
        ('[slots.a]\norder_items = ["x"]', "last_click"),
        ('kafka = "k:9092"', "CLICKLOOP_REDIS"),
        ('name = "a{b}"', "name"),
        ("[slots", "cannot read"),
    ],
)
def test_wrong_settings_name_their_cause(load, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(text)


def test_settings_do_not_show_their_secrets(load):
    assert "hush" not in repr(load('admin_token = "hush"'))
