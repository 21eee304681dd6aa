"""What lies in the log and the store, and how every role reads it."""
