"""Long compiled calls that leave Ctrl-C working."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def interruptible(function: Callable[..., Any], *arguments: Any, long: bool) -> Any:
    """Call a function that releases the GIL, on a thread of its own if it may take `long`.

    Python handles signals only between the main thread's instructions, so that thread just waits.
    """
    if not long or threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    # Unlike a pool's thread, a daemon does not hold up the exit.
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    return outcome.result()
