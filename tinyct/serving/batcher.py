"""Dynamic batching: requests that arrive while the model is busy share its next batch.

Most clients wait for an answer before they ask again. If a batch started as soon as the model was free, they
would split into two groups that take turns, each with a batch too small to be efficient. So after a batch,
the model waits briefly for as many requests as it has just answered. A lone client never waits.
"""

import asyncio
import collections
import contextlib
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from tinyct.errors import muted
from tinyct.serving.body import HTTPError

BATCH_TEXTS = 256  # a larger request is a batch of its own
MAX_QUEUED_TEXTS = 8192
MAX_WAIT = 0.025  # seconds
STALE = 1.0  # seconds in the queue, after which it is worth asking whether the client is still there


@dataclass
class Ticket:
    job: Any  # has `texts`
    answer: "asyncio.Future[Any]"
    is_disconnected: Callable[[], Awaitable[bool]]
    arrived: float


class Batcher:
    """Calls `run` in `executor` on lists of jobs. `run` returns an answer for each job, in order."""

    def __init__(self, run: Callable[[list[Any]], list[Any]], executor: Executor) -> None:
        self.run = run
        self.executor = executor
        self.queue: collections.deque[Ticket] = collections.deque()
        self.queued_texts = 0
        self.expected = 0  # how many requests the next batch waits for
        self.is_gathered = asyncio.Event()
        self.worker: asyncio.Task[None] | None = None

    async def submit(self, job: Any, is_disconnected: Callable[[], Awaitable[bool]]) -> Any:
        """Return the job's answer, or raise its error."""
        if self.queued_texts + len(job.texts) > MAX_QUEUED_TEXTS:
            raise HTTPError(429, f"the queue is full: it holds {MAX_QUEUED_TEXTS:,} texts", retry_after="1")
        answer = asyncio.get_running_loop().create_future()
        self.queue.append(Ticket(job, answer, is_disconnected, time.monotonic()))
        self.queued_texts += len(job.texts)
        if self._has_enough():
            self.is_gathered.set()
        if self.worker is None or self.worker.done():
            self.worker = asyncio.create_task(self._work())
        return await answer

    def _has_enough(self) -> bool:
        return len(self.queue) >= self.expected or self.queued_texts >= BATCH_TEXTS

    async def _work(self) -> None:
        while self.queue:
            batch = await self._take()
            start = time.monotonic()
            await self._answer(batch)
            self.expected = len(self.queue) + len(batch)
            if not self._has_enough():
                self.is_gathered.clear()
                patience = min((time.monotonic() - start) / 2, MAX_WAIT)  # a fast model gains less by waiting
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self.is_gathered.wait(), patience)

    async def _take(self) -> list[Ticket]:
        """Remove the oldest requests from the queue, as many as fit a batch."""
        batch: list[Ticket] = []
        room = BATCH_TEXTS
        while self.queue and (not batch or len(self.queue[0].job.texts) <= room):
            ticket = self.queue.popleft()
            self.queued_texts -= len(ticket.job.texts)
            if time.monotonic() - ticket.arrived > STALE and await ticket.is_disconnected():
                _settle(ticket, HTTPError(400, "the client has disconnected"))
            else:
                batch.append(ticket)
                room -= len(ticket.job.texts)
        return batch

    async def _answer(self, batch: list[Ticket]) -> None:
        jobs = [ticket.job for ticket in batch]
        answers = await asyncio.get_running_loop().run_in_executor(self.executor, self._isolated, jobs)
        for ticket, answer in zip(batch, answers):
            _settle(ticket, answer)

    def _isolated(self, jobs: list[Any]) -> list[Any]:
        """Return each job's answer or error. If a batch fails, its jobs run again one at a time."""
        try:
            with muted():  # or every truncated text would be a line in the log
                return self.run(jobs) if jobs else []
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        return [self._isolated([job])[0] for job in jobs]


def _settle(ticket: Ticket, answer: Any) -> None:
    if ticket.answer.cancelled():
        return
    if isinstance(answer, Exception):
        ticket.answer.set_exception(answer)
    else:
        ticket.answer.set_result(answer)
