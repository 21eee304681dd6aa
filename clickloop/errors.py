"""Conditions that a user is told about in one line, without a traceback."""


class ClickloopError(Exception):
    """The message names the cause and, where there is one, the remedy."""


class BadInput(ClickloopError):
    """A setting, argument, file or request is wrong. Trying again will not help."""


class Unavailable(ClickloopError):
    """A server did not answer, or could not take the call. A write may or may not have landed."""


class NoSuchTopic(Unavailable):
    """It may only be between its deletion and its making anew."""
