"""The consume-and-commit loop and the roles that run in it."""
