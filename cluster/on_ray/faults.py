"""Ray's errors, sorted into lost workers, bad installations and the program's own exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray import exceptions

from cluster.errors import InputError
from cluster.program import WorkerLost

_NO_ROOM = (exceptions.ObjectStoreFullError, exceptions.OutOfDiskError)


def _meaning(error: exceptions.RayError) -> BaseException:
    cause: BaseException = error
    while isinstance(cause, exceptions.RayTaskError):
        cause = cause.cause
    # A failed import reaches us in several wrappings, some of which keep only its text.
    lines = str(error).strip().splitlines() or [type(error).__name__]
    if failed := [line for line in lines if line.startswith(("ModuleNotFound", "ImportError"))]:
        return InputError(
            f"--ray: a worker could not import the code of this run ({failed[-1]}). Install the "
            "same version of flemingviot, and what its functions import, on every node."
        )
    if isinstance(cause, exceptions.RuntimeEnvSetupError):
        return InputError(
            f"--ray: a node could not set up the job's runtime environment ({lines[-1]}). "
            "Correct it, or install flemingviot on every node and leave it out."
        )
    if isinstance(cause, _NO_ROOM):
        return InputError(
            "--ray: Ray's object store and its disk are full. Free some space, or ask for less."
        )
    if isinstance(cause, exceptions.RayError):
        return WorkerLost(str(cause).strip().partition("\n")[0])
    cause.add_note("\n".join(lines))
    return cause


@contextmanager
def translated() -> Iterator[None]:
    """Raise what an error of Ray's means to the loop, in its place."""
    try:
        yield
    except exceptions.RayError as error:
        raise _meaning(error) from None
