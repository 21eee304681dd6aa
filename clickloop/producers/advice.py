"""What to change, where the numbers of a file show a likely mistake."""

from collections.abc import Iterator

from clickloop.clock import DAY
from clickloop.errors import BadInput
from clickloop.producers.log_file import LogFile
from clickloop.producers.survey import Credit, Survey
from clickloop.settings import Settings

FOR_MISSES = {
    "no_impression": "their users were never shown those items. Do impressions and clicks carry"
    " the same ids? See --user and --column item=NAME.",
    "other_slot": "they name another slot than their impressions. See --slot and --list-slot.",
    "other_decision": "they name another decision than their impressions."
    " See --column decision=NAME.",
    "outside_window": "they are too long after their impressions, or before them. See the slot's"
    " `window`, --time-zone and --column ts=NAME.",
}
_FIRST_LIKELY_TIME = 20 * 365 * DAY  # 1990


def require_format(file: LogFile) -> None:
    """Raises `BadInput` if it seems to be in another format, of which a part might be misread."""
    if other := file.likelier_format():
        raise BadInput(f"{file.path} looks like {other}, not {file.format}: give --format {other}")


def notes(file: LogFile) -> list[str]:
    """On a file that has been read. A quiet day's may rightly lack a column, so none refuses it."""
    return file.notes + [
        f"No `{field}` was read from {name!r} in {file.path}. If some was due, is it misspelt?"
        for field, name in file.unmet().items()
    ]


def require_events(file: LogFile) -> None:
    """Raises `BadInput` if a file that has been read gave only rejects."""
    if file.rejected and not file.understood:
        cause = f"nothing in {file.path} is an event in the {file.format} format (see --format)."
        raise BadInput(f"{cause} {on_reading(file)}")


def on_reading(file: LogFile) -> str | None:
    """Why a file that has been read gave few events or none."""
    if file.understood > file.rejected:
        return None
    if file.ignored_names and not file.rejected:
        return _own_names(file)
    if not file.rejected:
        return "The file holds no records."
    ((reason, _),) = file.reasons.most_common(1)
    cause = f"The commonest reject, from {file.unit} {reason.first:,}: {reason.text}."
    if file.header is None:
        return cause
    return f"{cause} The columns are {file.header}" + "; see --separator" * (
        not file.header.names[1:]
    )


def advice(survey: Survey, credit: Credit, settings: Settings) -> Iterator[str]:
    events = survey.events
    if cause := on_reading(survey.file):
        yield cause
    yield from notes(survey.file)
    if not events:
        return
    if not events["impression"]:
        yield f"There are no impressions, so nothing can be learnt. {_own_names(survey.file)}"
    elif not (events["click"] or events["order"]):
        yield f"There are no clicks or orders. {_own_names(survey.file)}"
    elif credit.misses["click"].total() > credit.outcomes["click"] / 2:
        ((reason, _),) = credit.misses["click"].most_common(1)
        yield f"Most clicks match no impression: {FOR_MISSES[reason]}"
    if survey.untimed > events.total() / 2:
        yield "Most events have no time, and will get that of the replay. See --column ts=NAME."
    if survey.span and survey.span[0] < _FIRST_LIKELY_TIME:
        yield "Some times are before 1990. See --column ts=NAME and --time-format."
    if len(survey.slots.keys() - settings.slots.keys()) > settings.limits.slots:
        yield (
            f"There are more than the {settings.limits.slots} slots that `limits.slots` allows."
            " Join lists with --list-slot '*=SLOT'."
        )
    if credit.crowded:
        yield (
            f"{credit.crowded:,} users have more events than `limits` lets one have open, and the"
            " excess will not count. If one id stands for many people, see --user."
        )


def _own_names(file: LogFile) -> str:
    names = ", ".join(repr(name[:40]) for name, _ in file.ignored_names.most_common(5))
    if names:
        return f"Records named {names} were ignored: map your own with --event NAME=TYPE."
    return "See --event NAME=TYPE and, for a table, --column clicked=NAME."
