"""Runs one job at a time in the worker, from a timer on Slicer's main thread."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import qt
import slicer

from UltrasoundCartilageSegLib.core.errors import InputError

from . import dependencies
from .worker_client import WorkerClient

_TICK_MS = 15
Reply = dict[str, Any]


class Jobs:
    """`onDone` may return steps, which are taken one a tick before the job counts as finished."""

    def __init__(
        self, onState: Callable[[Reply], None], onTick: Callable[[], None], onDeath: Callable[[], None]
    ) -> None:
        self.worker: WorkerClient | None = None
        self.name: str | None = None  # of the running job
        self._onState, self._onTick, self._onDeath = onState, onTick, onDeath
        self._onDone: Callable[[Reply], Iterator[None]] | None = None
        self._steps: Iterator[None] | None = None
        self._timer = qt.QTimer()
        self._timer.setInterval(_TICK_MS)
        self._timer.connect("timeout()", self.tick)

    def requireIdle(self) -> None:
        if self.name:
            raise InputError("Work is still running. Stop or cancel it, or wait for it to finish.")
        if self.worker is None and (lacking := dependencies.missing()):
            raise InputError(f"Packages are missing: {', '.join(lacking)}. Press Install, or call install().")

    def start(
        self, name: str, plan: str, onDone: Callable[[Reply], Iterator[None]], **arguments: Any
    ) -> None:
        if self.worker is None or not self.worker.isAlive:
            self.worker = WorkerClient()
        self.name, self._onDone, self._steps = name, onDone, None
        self.worker.send("job", name=name, plan=plan, arguments=arguments)
        self._timer.start()

    def send(self, kind: str, **content: Any) -> None:
        if self.name and self.worker:
            self.worker.send(kind, **content)

    def wait(self, timeoutSeconds: float) -> None:
        deadline = time.monotonic() + timeoutSeconds
        while self.name:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The work was still running after {timeoutSeconds:g} s.")
            slicer.app.processEvents()
            time.sleep(0.002)

    def warmUp(self) -> None:
        """Loads the network and compiles the fusion ahead of the first scan."""
        if self.worker is None and not dependencies.missing():
            self.worker = WorkerClient()
            self.worker.send("warm-up")

    def close(self, waitMs: int = 0) -> None:
        if self.worker:
            self.worker.close(waitMs)
        self.worker = None
        self._finish()

    def tick(self) -> None:
        try:
            self._advance()
        except Exception:
            self.close()  # a fault must not repeat on every tick, nor leave the panel busy
            raise
        finally:
            self._onTick()

    def _advance(self) -> None:
        if (steps := self._steps) is not None:
            if next(steps, self) is self and steps is self._steps:  # a last step may start another job
                self._finish()
        elif self.worker and self._onDone:
            for message in self.worker.receive():
                if message["kind"] == "done":
                    self._steps = self._onDone(message)
                elif self._steps is None:
                    self._onState(message)
            if self._steps is None and not self.worker.isAlive:
                self.close()
                self._onDeath()

    def _finish(self) -> None:
        self._timer.stop()
        self.name = self._onDone = self._steps = None
