"""Runs coroutines for blocking callers."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from .errors import Closed

T = TypeVar("T")

_HAND_OVER_AFTER = 0.1  # seconds


class Runner:
    """An event loop that the caller's own thread turns, so that a quick round costs no switch of threads.

    When the caller stays away, computing, a background thread turns the loop, which keeps the connection alive.
    """

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._caller = threading.Lock()  # held by the one caller that may take the loop
        self._turning = threading.Lock()  # held by whoever turns it
        self._idle_since = -math.inf
        self._closing = threading.Lock()
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep_alive, name="robustgd", daemon=True)
        self._keeper.start()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if self.closed:
            coroutine.close()
            raise Closed("the client is closed")
        # A thread that is inside a loop already, as in a notebook, cannot turn a second one.
        if asyncio._get_running_loop() or not self._caller.acquire(blocking=False):
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
            try:
                return future.result()
            finally:
                future.cancel()
        try:
            with self._turn():
                task = self._loop.create_task(coroutine)
                task.add_done_callback(lambda _: self._loop.stop())
                try:
                    while not task.done():
                        self._loop.run_forever()
                except BaseException:  # Ctrl-C
                    task.cancel()
                    raise
                return task.result()
        finally:
            self._caller.release()

    def close(self, finish: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `finish` and stop, unless that has been done."""
        with self._closing:
            if self.closed:
                return
            try:
                self.run(finish())
            finally:
                self._closed.set()
                with self._caller, self._turn():
                    self._loop.close()
                self._keeper.join()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        self._idle_since = math.inf
        if not self._turning.acquire(blocking=False):
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._turning.acquire()
        try:
            yield
        finally:
            self._idle_since = time.monotonic()
            self._turning.release()

    def _keep_alive(self) -> None:
        while not self._closed.wait(_HAND_OVER_AFTER):
            if time.monotonic() - self._idle_since > _HAND_OVER_AFTER and self._turning.acquire(blocking=False):
                try:
                    if not self.closed:
                        self._loop.run_forever()
                finally:
                    self._turning.release()
