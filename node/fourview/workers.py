"""A pool of processes for decoding, in which a crash or a hang costs only the one call."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from fourview.errors import ImageOutOfReach

T = TypeVar("T")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Each of `count` threads owns one process, started on its first call."""

    def __init__(self, count: int, *, timeout_s: float = 120) -> None:
        self._timeout_s = timeout_s
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="decoder")
        self._workers: dict[int, _Worker] = {}

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._threads.submit(self._call, function, arguments)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        thread = threading.get_ident()
        for _ in range(2):  # The first death may have been someone else's doing.
            if thread not in self._workers:
                self._workers[thread] = _Worker()
            connection = self._workers[thread].connection
            with suppress(EOFError, ConnectionError):
                connection.send((function, arguments))
                if connection.poll(self._timeout_s):
                    value, error = connection.recv()
                    break
            self._workers.pop(thread).kill()
        else:
            raise ImageOutOfReach("the decoder crashed or hung on this image")
        if error:
            raise error
        return value


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # A fork would inherit torch and sockets.
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def leave_signals_to_the_parent() -> None:
    """For a child process: a terminal or systemd signals the whole group, and the parent drains."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    warnings.filterwarnings("ignore", module="pydicom")  # They quote values, maybe a patient's.


def _serve(connection: Connection) -> None:
    leave_signals_to_the_parent()
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    with suppress(EOFError, ConnectionError):  # The parent is gone.
        while True:
            function, arguments = connection.recv()
            outcome: tuple[Any, Exception | None]
            try:
                outcome = function(*arguments), None
            except Exception as error:
                outcome = None, error
            connection.send(outcome)
