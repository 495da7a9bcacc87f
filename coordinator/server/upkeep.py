"""What a coordinator does between calls. A failure here is logged, and never stops a study."""

import gc
from collections.abc import Callable, Iterator

from coordinator.mlflow_sync.targets import sync_all_targets
from coordinator.planning.history import History
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.server.absence import AbsenceWatch
from coordinator.server.job_queue import JobQueue


def applying_absence_rules(desk: JobQueue) -> Callable[[], None]:
    watch = AbsenceWatch(desk.leases)

    def apply() -> None:
        for study, history in desk.registry.histories().items():
            # Decided again under the registry's lock, in case a result has just come in.
            if watch.due(history):
                desk.registry.amend(study, watch.due)
            elif history.averages_due:
                desk.registry.judge(study)

    return apply


class Publisher:
    """Brings the reports and MLflow up to date with the studies that have changed."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._published: dict[tuple[str, str], str] = {}

    def reports(self) -> None:
        written = set[str]()
        for history in self._changed("report"):
            if history.family in written:
                continue
            write_report(self.run, history)
            written.add(history.family)
            # Figures are large, and full of cycles that would wait long for a collection.
            gc.collect()

    def mlflow(self) -> None:
        for history in self._changed("mlflow"):
            sync_all_targets(self.run, [history])

    def _changed(self, output: str) -> Iterator[History]:
        for history in self.run.histories():
            if self._published.get((output, history.id)) != history.ledger_hash:
                yield history
                self._published[output, history.id] = history.ledger_hash
