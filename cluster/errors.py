"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file, the place, the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Refuse with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)
