"""Attribution and learning. No I/O here: clocks and random sources are passed in."""
