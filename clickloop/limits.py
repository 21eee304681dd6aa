"""Fixed bounds on what one event or request may hold. Bounds on stored state are settings."""

ID_LENGTH = 256  # characters in a user, item, slot, category, decision or event id
EVENT_BYTES = 512 * 1024
EVENT_ITEMS = 1_000
BODY_BYTES = 16 * 1024 * 1024
BATCH_EVENTS = 50_000
CATALOGUE_BATCH = 100_000
CANDIDATES = 10_000  # also for `exclude`
RECOMMENDED = 1_000  # `k`
