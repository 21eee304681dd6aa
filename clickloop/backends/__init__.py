"""The log and the store. They move bytes and numbers, and hold no join or learning logic."""
