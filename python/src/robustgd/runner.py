"""Runs coroutines for blocking callers."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from .errors import Closed
from .transport.link import Link

T = TypeVar("T")
Finish = Callable[[], Coroutine[Any, Any, None]]

# In seconds.
_HAND_OVER_AFTER = 0.1
_CLOSE_TIMEOUT = 5


class Runner(Protocol):
    def run(self, coroutine: Coroutine[Any, Any, T]) -> T: ...

    def close(self) -> None:
        """Any thread may call this."""


def runner_for(link: Link, finish: Finish) -> Runner:
    """Return what runs coroutines that use this link. `finish` is run on closing, and must make all others return."""
    return LoopRunner(finish) if link.needs_loop else DirectRunner(finish)


class DirectRunner:
    """Runs coroutines that never suspend as the plain functions that they are, with no loop and no other thread."""

    def __init__(self, finish: Finish) -> None:
        self._finish = finish

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        try:
            coroutine.send(None)
        except StopIteration as done:
            result: T = done.value
            return result
        raise RuntimeError("a blocking link waited for an event loop")

    def close(self) -> None:
        self.run(self._finish())


class LoopRunner:
    """An event loop that the caller's own thread turns, so that a quick round costs no switch of threads.

    When the caller stays away, computing, a background thread turns the loop, which keeps the connection alive.
    """

    def __init__(self, finish: Finish) -> None:
        self._finish = finish
        self._loop = asyncio.new_event_loop()
        self._caller = threading.Lock()  # held by the one caller that may take the loop
        self._turning = threading.Lock()  # held by whoever turns it
        self._idle_since = -math.inf
        self._closing = threading.Event()
        self._finished = False
        self._keeper = threading.Thread(target=self._keep, name="robustgd", daemon=True)
        self._keeper.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        # A thread that is inside a loop already, as in a notebook, cannot turn a second one.
        if asyncio._get_running_loop() or not self._caller.acquire(blocking=False):
            self._check_open(coroutine)
            future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
            try:
                return future.result()
            finally:
                future.cancel()
        try:
            self._check_open(coroutine)
            return self._run_here(coroutine)
        finally:
            self._caller.release()

    def close(self) -> None:
        """Ctrl-C can leave the loop in any state, so closing is the background thread's job, and has a time limit."""
        if not self._closing.is_set():
            asyncio.run_coroutine_threadsafe(self._then_stop(self._wind_up()), self._loop)
            self._closing.set()
        self._keeper.join(_CLOSE_TIMEOUT)

    def _check_open(self, coroutine: Coroutine[Any, Any, T]) -> None:
        if self._closing.is_set():
            coroutine.close()
            raise Closed

    def _run_here(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self._idle_since = math.inf
        task = None
        if not self._turning.acquire(blocking=False):
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._turning.acquire()
        try:
            task = self._loop.create_task(self._then_stop(coroutine))
            while not task.done():
                self._loop.run_forever()
            return task.result()
        finally:
            if task:
                task.cancel()  # after Ctrl-C
            self._idle_since = time.monotonic()
            self._turning.release()

    async def _then_stop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """This takes one turn of the loop fewer than run_until_complete."""
        try:
            return await coroutine
        finally:
            self._loop.stop()

    async def _wind_up(self) -> None:
        try:
            await self._finish()
        finally:
            self._finished = True

    def _keep(self) -> None:
        while not self._closing.wait(_HAND_OVER_AFTER):
            if time.monotonic() - self._idle_since > _HAND_OVER_AFTER and self._turning.acquire(blocking=False):
                try:
                    if not self._finished:
                        self._loop.run_forever()
                finally:
                    self._turning.release()
        with self._caller, self._turning:
            while not self._finished:
                self._loop.run_forever()
            self._loop.close()
