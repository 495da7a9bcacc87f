"""The coordinator's background chores. A chore that fails is logged, and never stops a study."""

import gc
from collections.abc import Iterator

from coordinator.mlflow_sync.targets import sync_all_targets
from coordinator.planning.history import History
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.server.absence import AbsenceWatch


class Upkeep:
    """Applies the studies' time limits, and keeps their reports and MLflow up to date."""

    def __init__(self, run: RunFolder, watch: AbsenceWatch) -> None:
        self.run = run
        self.watch = watch
        self._published_hashes: dict[tuple[str, str], str] = {}

    def apply_time_limits(self) -> None:
        """Record the skips, moves and judgements that are due, and make any average that is."""
        for study, history in self.run.registry.histories().items():
            # `amend` decides again under the registry's lock, in case a result has just come in.
            if self.watch.amendments_due(history):
                self.run.registry.amend(study, self.watch.amendments_due)
            elif history.averages_due:
                self.run.registry.judge_and_average(study)

    def write_reports(self) -> None:
        """Rewrite the report of each study that has changed. A study's arms share one report."""
        written = set[str]()
        for history in self._changed_studies("report"):
            if history.study_file_name not in written:
                write_report(self.run, history)
                written.add(history.study_file_name)
                # Figures are large, and full of cycles that would wait long for a collection.
                gc.collect()

    def sync_mlflow(self) -> None:
        """Copy each study that has changed to MLflow."""
        for history in self._changed_studies("mlflow"):
            sync_all_targets(self.run, [history])

    def _changed_studies(self, output: str) -> Iterator[History]:
        """Yield the studies that `output` lags behind, and mark each when the caller is done."""
        for history in self.run.histories():
            if self._published_hashes.get((output, history.id)) != history.ledger_hash:
                yield history
                self._published_hashes[output, history.id] = history.ledger_hash
