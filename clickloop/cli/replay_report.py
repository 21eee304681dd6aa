"""The reports of `clickloop replay`."""

from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from clickloop.cli.common import printable
from clickloop.clock import SECOND

if TYPE_CHECKING:
    from clickloop.producers.log_file import LogFile
    from clickloop.producers.survey import Credit, Survey

TOP = 5


def print_receipt(file: "LogFile", accepted: int, described: int, where: str) -> None:
    items = f", {described:,} item categories" if described else ""
    print(
        f"{accepted:,} events accepted, {file.ignored:,} ignored,"
        f" {file.rejected:,} rejected{items} ({where})"
    )
    for reason, count in file.reasons.most_common(TOP):
        print(f"  {count:,} from {file.unit} {reason.first:,}: {printable(reason.text)}")


def print_survey(survey: "Survey", credit: "Credit") -> None:
    from clickloop.producers.survey import NAMES_KEPT

    sample, events = survey.sample, survey.events
    print_receipt(survey.file, events.total(), survey.described, "a dry run: nothing is published")
    if survey.file.ignored:
        _row("Ignored", _commonest(survey.file.ignored_names))
    if not events:
        return
    _row("Events", ", ".join(f"{events[k]:,} {k}s" for k in ("impression", "click", "order")))
    _row("Users", f"{'about ' * (sample.one_in > 1)}{len(sample.users) * sample.one_in:,}")
    _row("Items", f"{'at least ' * (len(survey.items) >= NAMES_KEPT)}{len(survey.items):,}")
    _row("Slots", f"{len(survey.slots):,}, by items shown: {_commonest(survey.slots)}")
    _row("Time span", " to ".join(map(_moment, survey.span)) if survey.span else "no times")
    if sample.one_in > 1:
        print(f"In a sample of one user in {sample.one_in:,}:")
    shown = credit.impressions + credit.repeated
    _row("Click rate", _share(credit.clicked, credit.impressions, "items shown"))
    _row("Repeated", _share(credit.repeated, shown, "items shown, which are merged"))
    _row("Duplicates", f"{credit.duplicates:,} events, which count once")
    for kind, misses in credit.misses.items():
        if total := credit.outcomes[kind]:
            why = f": {_commonest(misses)}" if misses else ""
            _row("Unmatched", _share(misses.total(), total, f"{kind}s") + why)


def _row(label: str, figures: str) -> None:
    print(f"{label:<12}{figures}")


def _share(part: int, whole: int, of: str) -> str:
    return f"{part / (whole or 1):.2%}, {part:,} of {whole:,} {of}"


def _commonest(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda each: (-each[1], each[0]))
    named = ", ".join(f"{printable(name[:60])} {count:,}" for name, count in ranked[:TOP])
    return (named or "none") + ", ..." * (len(counts) > TOP)


def _moment(ts: int) -> str:
    return f"{datetime.fromtimestamp(ts // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
