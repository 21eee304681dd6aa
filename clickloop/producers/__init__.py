"""Sources of events: simulated customers and log files."""
