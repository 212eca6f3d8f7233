"""Waits for the native module's calls on an asyncio event loop. Programs that never await do not import this."""

from __future__ import annotations

import asyncio
import itertools
import weakref
from typing import TYPE_CHECKING

from ._native import Bell, Handle, Session

if TYPE_CHECKING:
    from ._native import _Reply


class Waiters:
    """The calls that one event loop waits for. It holds the loop only while there are any."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.numbers = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}
        try:
            self.bell = Bell(None)
            loop.add_reader(self.bell.fileno(), self.wake)
        except (NotImplementedError, OSError):
            # The usual loop on Windows cannot watch a socket.
            weak_loop, weak_self = weakref.proxy(loop), weakref.proxy(self)
            self.bell = Bell(lambda: weak_loop.call_soon_threadsafe(weak_self.wake))

    def wake(self) -> None:
        for number in self.bell.answer():
            future = self.waiting.get(number)
            if future and not future.done():
                future.set_result(None)


BY_LOOP: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Waiters] = weakref.WeakKeyDictionary()


async def call(loop: asyncio.AbstractEventLoop, session: Session, request: str, handle: Handle | None) -> _Reply:
    waiters = BY_LOOP.get(loop) or BY_LOOP.setdefault(loop, Waiters(loop))
    number = next(waiters.numbers)
    running = session.start(request, handle, waiters.bell, number)
    ended = waiters.waiting[number] = loop.create_future()
    try:
        await ended
    except BaseException:
        running.cancel()
        raise
    finally:
        del waiters.waiting[number]
    return running.result()
