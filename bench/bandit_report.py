"""What the bandit's benchmarks print."""

from collections.abc import Sequence

import numpy as np

SEEDS = range(5)
T_95 = 2.776  # Student's t for five seeds


def with_interval(by_seed: Sequence[float], digits: int = 1) -> str:
    """The mean, and half of its 95% interval."""
    margin = T_95 * np.std(by_seed, ddof=1) / np.sqrt(len(by_seed))
    return f"{np.mean(by_seed):,.{digits}f} ± {margin:,.{digits}f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
