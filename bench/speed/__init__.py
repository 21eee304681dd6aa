"""clickloop beside what users would build instead: `make bench`."""
