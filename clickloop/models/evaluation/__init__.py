"""The offline test: train on the first part of a log, and rank what the rest really showed."""
