"""The one kind of refusal that users see."""


class InputError(ValueError):
    """Input that cannot be used. The message gives the cause and the remedy."""
