"""Threads whose jobs run on the simulated loop, each after a delay that the seed decides."""

import asyncio

from kbroker.system.threads import Threads


class SimulatedThreads(Threads):
    """A job runs in one step. Jobs overtake each other, and the loop hears of their end later, so
    a crash may come before a job or between the job and its callback."""

    max_delay_s = 0.002
    max_queued_s = 0  # How much longer a job that is not urgent may wait.

    def __init__(self, rng):
        super().__init__()
        self._rng = rng
        self._job_count = 0
        self._is_idle = asyncio.Event()

    @property
    def is_busy(self):
        return self._job_count > 0

    def submit(self, job, done):
        self._begin_job(job, done, self.max_queued_s)

    def submit_urgent(self, job, done):
        self._begin_job(job, done, 0)

    async def drain(self):
        while self._job_count:
            await self._is_idle.wait()

    def _begin_job(self, job, done, max_queued_s):
        self._job_count += 1
        self._is_idle.clear()
        self._call_after_delay(self._run_job, job, done, max_queued_s=max_queued_s)

    def _call_after_delay(self, callback, *arguments, max_queued_s=0):
        delay_s = self._rng.random() * (self.max_delay_s + max_queued_s)
        asyncio.get_running_loop().call_later(delay_s, callback, *arguments)

    def _run_job(self, job, done):
        try:
            job()
        except Exception as error:  # noqa: BLE001
            self._call_after_delay(self._end_job, done, error)
        else:
            self._call_after_delay(self._end_job, done, None)

    def _end_job(self, done, error):
        self._job_count -= 1
        if not self._job_count:
            self._is_idle.set()
        done(error)
