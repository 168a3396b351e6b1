"""The error that every layer raises for input that it refuses."""


class InputError(ValueError):
    """Input that is refused; the message says why."""
