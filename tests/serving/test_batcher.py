"""How batches form. The model here answers each job with its own texts."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tinyct.serving import batcher as module
from tinyct.serving.batcher import Batcher


class Echo:
    def __init__(self):
        self.batches = []
        self.batcher = Batcher(self.run, ThreadPoolExecutor(1))

    def run(self, jobs):
        self.batches.append([len(job.texts) for job in jobs])
        return [job.texts for job in jobs]

    async def ask(self, texts, has_left=False):
        job = SimpleNamespace(texts=texts)
        assert await self.batcher.submit(job, lambda: asyncio.sleep(0, has_left)) == texts


def gather(*coroutines):
    async def main():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return asyncio.run(main())


@pytest.fixture
def patient(monkeypatch):
    """Each batch seems to take minutes, so that the next waits for its clients however slow they are."""
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=itertools.count(step=600).__next__))
    monkeypatch.setattr(module, "MAX_WAIT", 600)
    monkeypatch.setattr(module, "STALE", float("inf"))


def test_batches_are_taken_in_order_and_a_large_request_runs_alone():
    echo = Echo()
    assert not any(gather(*(echo.ask([n] * n) for n in (1, 2, 200, 100, 1000, 3))))
    assert echo.batches == [[1, 2, 200], [100], [1000], [3]]


@pytest.mark.parametrize("clients", [1, 8])
def test_clients_that_wait_for_their_answers_stay_in_one_batch(clients, patient):
    echo = Echo()

    async def client(n):
        for turn in range(4):
            await echo.ask([(n, turn)])
            await asyncio.sleep(n / 1000)

    assert not any(gather(*map(client, range(clients))))
    assert echo.batches == [[1] * clients] * 4


def test_a_full_queue_refuses_at_once():
    echo = Echo()
    *served, refused = gather(*(echo.ask([n] * 2048) for n in range(5)))
    assert not any(served) and refused.status == 429
    assert echo.batcher.queued_texts == 0


def test_a_client_that_has_left_the_queue_costs_no_work(monkeypatch):
    monkeypatch.setattr(module, "STALE", -1)
    echo = Echo()
    left, stayed = gather(echo.ask([1], has_left=True), echo.ask([2, 2]))
    assert left.status == 400 and stayed is None
    assert echo.batches == [[2]]


def test_a_cancelled_request_harms_no_other():
    echo = Echo()

    async def cancel_one():
        cancelled, other = (asyncio.create_task(echo.ask([n])) for n in range(2))
        await asyncio.sleep(0)
        cancelled.cancel()
        await other

    asyncio.run(cancel_one())
