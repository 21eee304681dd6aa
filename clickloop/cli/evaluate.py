"""`clickloop evaluate`: the offline test."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from clickloop.cli.common import AsJson, Config, printable
from clickloop.cli.mapping_flags import FormatName, MappingFlags, with_mapping_flags
from clickloop.settings import Slot, load_settings


@with_mapping_flags
def evaluate(
    file: Path,
    flags: MappingFlags,
    format_name: FormatName = "native",
    seed: Annotated[int, typer.Option(min=0, help="For training, and for breaking ties.")] = 0,
    sample_mb: Annotated[
        float,
        typer.Option(min=0.001, help="Beyond this many MB of events, use a sample of the users."),
    ] = 100,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Train on the first 70% of a log by time, and rank the lists of the rest.

    The slot that is tested is --slot, or else the busiest.
    """
    from clickloop.models.evaluation.split import attributed, split_by_time
    from clickloop.producers.advice import notes, require_events, require_format
    from clickloop.producers.formats import Translator
    from clickloop.producers.log_file import LogFile
    from clickloop.producers.user_sample import UserSample
    from clickloop.producers.whole_log import WholeLog

    settings = load_settings(config)
    translate = Translator(format_name, flags.over(settings.mapping))
    log_file = LogFile(file, translate, needs_user=bool(flags.user))
    require_format(log_file)
    sample = UserSample(round(sample_mb * 1e6), user_events=sys.maxsize)
    log = WholeLog.of(sample.drawn_from(log_file))
    require_events(log_file)
    for note in notes(log_file):
        print(note, file=sys.stderr)
    slot = flags.slot or log.busiest_slot()
    options = settings.slots.get(slot, Slot())
    users = attributed(log.events, slot, settings)
    split = split_by_time(users, options.visit_gap, options.deers.history_length)

    # Only now, so that a wrong file is reported without the wait for torch.
    import torch

    from clickloop.models.evaluation.scoring import baseline_qualities, deers_quality

    torch.set_num_threads(1)  # the operations are too small to share out
    qualities = baseline_qualities(split, seed)
    qualities["deers"] = deers_quality(split, log.categories, options.deers, seed, settings.device)

    if as_json:
        rankers = {name: quality._asdict() for name, quality in qualities.items()}
        counts = {"ranked": len(split.cases), "rejected": log_file.rejected}
        print(
            json.dumps({"rankers": rankers, "slot": slot, "one_user_in": sample.one_in, **counts})
        )
        return
    if sample.one_in > 1:
        print(f"On a sample of one user in {sample.one_in:,}; see --sample-mb.")
    print(
        f"Slot {printable(slot)}: {len(split.cases):,} lists or visits ranked,"
        f" {log_file.rejected:,} records rejected\n\n{'ranker':<12}{'MAP':>7}{'NDCG@40':>10}"
    )
    for name, quality in qualities.items():
        print(f"{name:<12}{quality.map:>7.3f}{quality.ndcg40:>10.3f}")
