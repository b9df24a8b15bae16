"""Calibration and measurements that run beside the scan, without the panel."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError

from .jobs import Jobs, Reply


class Tool:
    """Runs one of the worker's `tools` at a time, in a worker of its own."""

    def __init__(self, onChange: Callable[[], None]) -> None:
        self.summary = self.error = ""
        self.results: dict[str, Any] = {}
        self.progress = ("", 0, 0)
        self.jobs = Jobs(self._onState, onChange, self._onWorkerDied)

    @property
    def isBusy(self) -> bool:
        return self.jobs.name is not None

    def run(self, name: str, then: Callable[[Reply], None] = lambda reply: None, **options: Any) -> None:
        """`options` are those of the library's function. `then` gets the reply, if all went well."""

        def onDone(reply: Reply) -> Iterator[None]:
            self.error, self.summary = reply.get("error", ""), reply.get("summary", "")
            self.results = reply.get("results", {})
            if self.results:
                then(reply)
            yield

        self.jobs.requireIdle()
        self.summary, self.error, self.results, self.progress = "", "", {}, (_("Starting"), 0, 0)
        options = {
            key: value.absolute() if isinstance(value, Path) else value for key, value in options.items()
        }
        self.jobs.start("tool", "", onDone, tool=name, options=options)

    def cancel(self) -> None:
        self.jobs.send("control", cancel=True)

    def wait(self, timeoutSeconds: float = 86_400) -> dict[str, Any]:
        self.jobs.wait(timeoutSeconds)
        if self.error:
            raise InputError(self.error)
        return self.results

    @property
    def text(self) -> str:
        stage, done, total = self.progress
        return self.error or (
            f"{stage}… {f'{done / total:.0%}' if total else ''}" if self.isBusy else self.summary
        )

    def _onState(self, state: Reply) -> None:
        self.progress = state["progress"]

    def _onWorkerDied(self) -> None:
        self.error = _("The worker process stopped. Slicer's error log may say why.")
