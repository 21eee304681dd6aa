"""Names for the NumPy arrays that pass between the modules of this package."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]


def starts_of_runs(*columns: Ints) -> Ints:
    """For each row, the index at which its run of equal rows begins."""
    begins = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        begins[1:] |= column[1:] != column[:-1]
    return np.maximum.accumulate(np.where(begins, np.arange(len(begins)), 0))
