"""Every setting: one TOML file, overridden by `CLICKLOOP_*` variables."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from clickloop import limits
from clickloop.clock import DAY, HOUR, MINUTE, SECOND, Duration
from clickloop.errors import BadInput
from clickloop.mapping import Mapping as FormatMapping
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.deers.hyperparameters import Hyperparameters

PREFIX = "CLICKLOOP_"
Count = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class Rules(Table, frozen=True):
    """How outcomes are credited in a slot."""

    success: Literal["click", "order"] = "click"
    credit: Literal["item", "last_click"] = "item"
    window: Duration = Duration(30 * MINUTE)
    order_window: Duration = Duration(7 * DAY)
    order_items: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.order_items and self.credit != "last_click":
            raise ValueError('`order_items` needs credit = "last_click"')


class Slot(Rules, frozen=True):
    """One place where items are shown."""

    policy: Literal["bandit", "deers"] = "bandit"
    holdout: Annotated[float, Meta(ge=0, le=1)] = 0.0
    price: Annotated[float, Meta(ge=0, le=1e12)] = 1.0
    visit_gap: Duration = Duration(30 * MINUTE)
    retrain_every: Duration = Duration(60 * SECOND)
    bandit: BanditOptions = field(default_factory=BanditOptions)
    deers: Hyperparameters = field(default_factory=Hyperparameters)

    @property
    def rules(self) -> Rules:
        return Rules(*(getattr(self, name) for name in Rules.__struct_fields__))


class Limits(Table, frozen=True):
    """Bounds on stored state."""

    user_events: Count = 5_000  # open events of one user
    user_impressions: Count = 25_000  # items in those events
    slots: Count = 200  # without settings, in one partition
    items: Count = 1_000_000  # of one slot, in one partition
    replay_bytes: Count = 64 * 1024 * 1024  # of one slot's replay buffer


class Settings(Table, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")] = "clickloop"
    data: str = ".clickloop"
    slots: dict[Name, Slot] = {}
    limits: Limits = field(default_factory=Limits)
    mapping: FormatMapping = field(default_factory=FormatMapping)

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    client_token: str = ""
    monitor_token: str = ""
    admin_token: str = ""

    lateness: Duration = Duration(HOUR)
    history_retention: Duration = Duration(30 * DAY)
    device: str = "cpu"

    kafka: str = ""
    partitions: Annotated[int, Meta(ge=1, le=1_024)] = 8
    event_retention: Duration = Duration(30 * DAY)
    session_timeout: Duration = Duration(10 * SECOND)
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str = ""
    kafka_password: str = ""
    kafka_ca_file: str = ""
    kafka_cert_file: str = ""
    kafka_key_file: str = ""

    redis: str = ""
    redis_password: str = ""
    redis_ca_file: str = ""

    def __post_init__(self) -> None:
        if bool(self.kafka) != bool(self.redis):
            raise ValueError(f"set both {PREFIX}KAFKA and {PREFIX}REDIS, or neither")
        if self.kafka_username and not self.kafka_protocol.startswith("SASL"):
            raise ValueError("`kafka_username` needs `kafka_protocol` SASL_SSL or SASL_PLAINTEXT")
        if min(self.event_retention, self.history_retention, self.session_timeout) < SECOND:
            raise ValueError("retentions and `session_timeout` must be at least a second")
        tokens = [
            each for each in (self.client_token, self.monitor_token, self.admin_token) if each
        ]
        if len(set(tokens)) < len(tokens):
            raise ValueError("the client, monitor and admin tokens must differ")

    def __repr__(self) -> str:
        return f"<Settings of {self.name}>"  # the fields hold secrets

    def slot(self, name: str) -> Slot:
        return self.slots.get(name, _UNCONFIGURED)

    @property
    def deers_slots(self) -> dict[str, Slot]:
        return {name: slot for name, slot in self.slots.items() if slot.policy == "deers"}


_UNCONFIGURED = Slot()


def load_settings(
    path: Path | None = None, environment: Mapping[str, str] = os.environ, **flags: object
) -> Settings:
    """The file, then the environment, then the flags that are not None. Raises `BadInput`."""
    if path is None and environment.get(f"{PREFIX}CONFIG"):
        path = Path(environment[f"{PREFIX}CONFIG"])
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read the settings in {path}: {error}") from None
    for variable, value in environment.items():
        keys = variable.removeprefix(PREFIX).lower().split("__")
        if value and variable.startswith(PREFIX) and keys[0] in Settings.__struct_fields__:
            _override(values, keys, value)
    values |= {name: flag for name, flag in flags.items() if flag is not None}
    try:
        return msgspec.convert(values, Settings, strict=False, dec_hook=decode_duration)
    except msgspec.ValidationError as error:
        raise BadInput(f"wrong settings: {_named(str(error), values)}") from None


def _named(complaint: str, values: dict[str, Any]) -> str:
    """msgspec writes `slots[...]` for whichever slot it is."""
    for name, slot in values["slots"].items() if "slots[...]" in complaint else ():
        try:
            msgspec.convert(slot, Slot, strict=False, dec_hook=decode_duration)
        except msgspec.ValidationError:
            complaint = complaint.replace("slots[...]", f"slots.{name}")
    return complaint.replace("$.", "")


def decode_duration(_: type, written: object) -> Duration:
    return Duration.parse(written)


def _override(table: dict[str, Any], keys: list[str], value: str) -> None:
    # Variables are upper case, and a slot's name in the file may be in any.
    key = next((known for known in table if known.lower() == keys[0]), keys[0])
    if len(keys) == 1:
        table[key] = value
        return
    if not isinstance(table.setdefault(key, {}), dict):
        raise BadInput(f"wrong settings: `{key}` is given both as a value and as a table")
    _override(table[key], keys[1:], value)
