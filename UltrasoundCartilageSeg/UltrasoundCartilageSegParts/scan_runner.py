"""Runs the scan's jobs in the worker, shows their answers, and recovers if the worker dies."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError
from UltrasoundCartilageSegLib.core.rejections import Reason
from UltrasoundCartilageSegLib.io.output import timestamped_names
from UltrasoundCartilageSegLib.live_scan.monitor import Status
from UltrasoundCartilageSegLib.worker import jobs as work
from UltrasoundCartilageSegLib.worker import replies
from UltrasoundCartilageSegLib.worker.plan import Plan, PlannedSweep

from . import dependencies
from .jobs import Jobs
from .live_view import LiveView
from .result_nodes import RESULT_ROLES, ResultNodes
from .retraining import Retraining
from .scene_source import SceneSource
from .scene_state import SceneState
from .sister_studies import SisterStudies
from .tools import CalibrationTool, Tool

_MOST_RESTARTS = 2  # in a row; a fault that kills the worker each time must not loop
_CLOSING_MS = 3000  # for a worker to close its recording before Slicer exits
_logger = logging.getLogger(__name__)
_Source = work.ServerSource | work.PushedSource | work.DemoSource


class ScanRunner(slicer.util.VTKObservationMixin):
    """Keeps the scene's plan and the result on screen in step, whichever way a job ends.

    Args:
        getParameterNode: Gives the module's parameter node in the present scene.
    """

    def __init__(self, getParameterNode: Callable[[], Any]) -> None:
        slicer.util.VTKObservationMixin.__init__(self)
        self.nodes = ResultNodes(getParameterNode)
        self.jobs = Jobs(self._onState, self._onTick, self._onWorkerDied)
        self.onChange: Callable[[], None] = lambda: None
        self.retraining = Retraining(self.nodes, lambda: self.onChange())
        self.calibration = CalibrationTool(lambda: self.onChange())
        self.measurement = Tool(lambda: self.onChange())
        self.study = SisterStudies(self.nodes, lambda: self.onChange())
        self.recordingsFolder = Path(slicer.app.defaultScenePath, "UltrasoundCartilageSeg")
        self.status: Status | None = None  # while scanning
        self.stage = replies.Stage()
        self.error = self.notice = ""
        self.isScanning = self.isPaused = False
        self._state = SceneState(getParameterNode)
        self._configured: dict[str, Any] = {}  # settings for the next sweep or `rebuild`
        self._failedForTrust = False
        self._exported: tuple[str, Path] | None = None  # the last export's results and its report
        self._view = LiveView()
        self._sceneSource: SceneSource | None = None
        self._source: _Source | None = None
        self._restarts = 0
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.EndImportEvent, self._onSceneImported)

    def cleanup(self) -> None:
        """End the workers. Call it when the logic is no longer needed."""
        self.removeObservers()
        for owner in (self, self.retraining, self.calibration, self.measurement, self.study):
            owner.jobs.close(_CLOSING_MS)

    install = staticmethod(dependencies.install)

    @property
    def isBusy(self) -> bool:
        """Whether work on the scan is running."""
        return self.jobs.isBusy

    @property
    def plan(self) -> Plan:
        """The present scan's sweeps, and the settings of the result on screen."""
        return self._state.plan

    @property
    def results(self) -> dict[str, Any]:
        """What results.json would hold; empty without a surface."""
        return self._state.results

    @property
    def summary(self) -> str:
        """The result's main figures, as text."""
        return self._state.summary

    @property
    def report(self) -> Path | None:
        """That of the result on screen, once it has been exported."""
        resultsJson, report = self._exported or (None, None)
        return report if resultsJson == self._state.resultsJson else None

    @property
    def needsTrust(self) -> bool:
        """Whether frames are left out only because nothing vouches for their poses."""
        if self.isBusy:
            return bool(self.status and self.status.needs_trust)
        return self._failedForTrust or Reason.UNVERIFIED.value in self.results.get("frames", {}).get(
            "rejected", {}
        )

    def setPaused(self, paused: bool) -> None:
        """Pause or resume a live sweep.

        Args:
            paused: Whether frames are only recorded from now on, and never fused.
        """
        self.isPaused = paused and self.isScanning
        self.jobs.send(work.Pause(self.isPaused))

    def stop(self) -> None:
        """End the live sweep, and build its result."""
        self.isScanning = self.isPaused = False
        self.jobs.send(work.Stop())
        self.onChange()

    def cancel(self) -> None:
        """Give up the running work. A recording stays on disk."""
        self.isScanning = self.isPaused = False
        self.jobs.send(work.Cancel())

    def newFolderName(self, kind: str) -> str:
        """A name that no folder in `recordingsFolder` has yet, from the present time.

        Args:
            kind: A word for the end of it, or nothing.
        """
        taken = {Path(sweep.path or "").name for sweep in self.plan.sweeps}
        names = timestamped_names(suffix=kind)
        return next(
            name for name in names if name not in taken and not (self.recordingsFolder / name).exists()
        )

    def wait(self, timeoutSeconds: float = 600) -> dict[str, Any]:
        """Keep Slicer responsive until the work is done. Returns `results`, or raises its error.

        Args:
            timeoutSeconds: After this long it raises `TimeoutError`.
        """
        self.jobs.wait(timeoutSeconds)
        if self.error:
            raise InputError(self.error)
        return self.results

    def _newFolder(self, record: bool) -> str | None:
        return str(self.recordingsFolder.absolute() / self.newFolderName("")) if record else None

    def _shown(self) -> work.Shown | None:
        resultsJson = self._state.resultsJson
        return work.Shown(self.plan, resultsJson) if resultsJson else None

    def _scan(self, source: _Source, extends: work.Shown | None = None) -> None:
        self._source = source
        self.isScanning, self.isPaused = True, False
        self._run(work.ScanJob(self.plan, source, extends), isAdding=True)

    def _run(
        self,
        job: work.PlanJob,
        isAdding: bool = False,
        then: Callable[[], None] = lambda: None,
        standsIfEmpty: bool = False,
    ) -> None:
        """The job's plan becomes the scene's when its result is shown. A failure leaves both as they were.

        Args:
            job: What to do.
            isAdding: Whether the scene's plan already ends in a new sweep, which a failure takes out again.
            then: Called after a success.
            standsIfEmpty: Whether the plan is taken even if its sweeps give no surface.
        """

        def onDone(done: replies.Done) -> Iterator[None]:
            isEmpty = isinstance(done.outcome, replies.Failed) and done.outcome.gave_no_surface
            if standsIfEmpty and isEmpty:
                self._clearResults()
                self._state.storePlan(job.plan)
            return self._onDone(job, done, isAdding, then)

        self.error = self.notice = ""
        self.stage, self._failedForTrust = replies.Stage(), False
        self.jobs.start(job, onDone)
        self.onChange()

    def _clearResults(self) -> None:
        self.nodes.remove(*RESULT_ROLES)
        self.measurement.forget()
        self._state.storeResult()

    def _onState(self, state: replies.State) -> None:
        self.status, self.stage = state.status, state.stage
        if self._state.resultsJson:
            return  # a worker that reads the sweeps again must not paint its progress over the result
        preview = state.preview if state.preview and len(state.preview.triangles) else None
        # Making the surface's nodes is work enough for one tick.
        if state.frame and not (preview and self.nodes.get("Surface") is None):
            self._view.show(state.frame.pixels, state.frame.pose)
        if preview:
            self.nodes.showSurface(preview)

    def _onTick(self) -> None:
        source, worker = self._sceneSource, self.jobs.worker
        # Until the worker is listening a browser can wait, but a live image cannot.
        if source and self.isScanning and worker and (worker.isKeepingUp or source.isLive):
            try:
                if source.isFinished:
                    self.stop()
                elif frame := source.nextFrame():
                    self.jobs.send(frame)
            except InputError as error:
                _logger.info("The scan is cancelled: %s", error)
                self.cancel()
                self.error = str(error)
        self.onChange()

    def _endScanning(self) -> None:
        self.isScanning = self.isPaused = False
        self.status = None
        self._view.hidePlane()

    def _onDone(
        self, job: work.PlanJob, done: replies.Done, isAdding: bool, then: Callable[[], None]
    ) -> Iterator[None]:
        self._endScanning()
        self._sceneSource, self._restarts = None, 0
        match outcome := done.outcome:
            case replies.Built():
                yield from self._show(job.plan, outcome)
            case replies.Exported(report, rebuilt):
                if rebuilt:
                    yield from self._show(job.plan, rebuilt)
                self._exported = self._state.resultsJson, report
            case replies.Proposed(proposals):
                self.retraining.offer(proposals, self.plan.settings.tissue)
            case _:
                self._onNoAnswer(job, done, isAdding)
                return
        then()

    def _show(self, plan: Plan, built: replies.Built) -> Iterator[None]:
        if built.summary != self.summary:
            self.measurement.forget()
        yield from self.nodes.steps(built)
        # A result that was not compared says nothing of the reference, whose options stay for the next time.
        settings = built.settings.updated(reference=built.settings.reference or plan.settings.reference)
        self._state.storeResult(built.results_json, built.summary)
        self._state.storePlan(Plan(plan.sweeps, settings, built.compared is not None))

    def _onNoAnswer(self, job: work.PlanJob, done: replies.Done, isAdding: bool) -> None:
        if isinstance(done.outcome, replies.Failed):
            self.error = self.error or done.outcome.message
            self._failedForTrust = done.outcome.needs_trust
        if not self._state.resultsJson:
            self._clearResults()  # a preview is not a result
        isCancelled = isinstance(done.outcome, replies.Cancelled)
        if not isAdding or not (isCancelled or done.sweeps_held < len(self.plan.sweeps)):
            return
        self._dropLastSweep()
        extended = job.shown if isinstance(job, work.ScanJob) else None
        if extended:  # its settings come back with it
            self._state.storePlan(replace(extended.plan, is_compared=False))
        if self.plan.sweeps:  # the error stays on display meanwhile
            again = work.BuildJob(self.plan, extended)
            self.jobs.start(again, lambda done: self._onDone(again, done, False, lambda: None))

    def _dropLastSweep(self) -> None:
        *kept, dropped = self.plan.sweeps
        self._state.storePlan(replace(self.plan, sweeps=tuple(kept)))
        if dropped.is_recording and _hasRecording(dropped):
            self.notice = _("The sweep was left out. Its recording is in {folder}.").format(
                folder=dropped.path
            )

    def _onWorkerDied(self) -> None:
        resumed = self._source if self.isScanning and not isinstance(self._source, work.DemoSource) else None
        wasPaused, last = self.isPaused, self.plan.sweeps[-1]
        self._endScanning()
        if not self._state.resultsJson:
            self._clearResults()
            if last.is_recording and not _hasRecording(last):
                self._dropLastSweep()
        self._restarts += 1
        # A result that is still on screen needs no rebuilding: the job that died was not for it.
        if self._restarts > _MOST_RESTARTS or self._state.resultsJson or not (resumed or self.plan.sweeps):
            self._restarts, self.error = 0, _("The worker process stopped. Slicer's error log may say why.")
            return
        if resumed:
            sweep = PlannedSweep(self._newFolder(bool(last.path)), last.config, last.reference_frame, True)
            self._state.storePlan(replace(self.plan, sweeps=(*self.plan.sweeps, sweep)))
            self._scan(resumed)
            self.setPaused(wasPaused)
        else:
            self._run(work.BuildJob(self.plan))
        self.notice = _("The worker process stopped, and was restarted from the recording.")

    def _onSceneClosing(self, *_arguments: Any) -> None:
        for owner in (self, self.measurement, self.study):  # their results would land in the next scene
            owner.jobs.close()
        self.retraining.proposals = []
        self._endScanning()
        self.measurement.forget()
        self.study.forget()
        self._sceneSource = None
        self._configured, self._failedForTrust = {}, False
        self.error = self.notice = ""

    def _onSceneImported(self, *_arguments: Any) -> None:
        self.measurement.forget()
        self._configured = {}
        self.error = self.notice = ""  # they would hide the loaded scan's verdict


def _hasRecording(sweep: PlannedSweep) -> bool:
    return sweep.path is not None and any(Path(sweep.path).glob("recording*.igs.mha"))
