"""A study's experiment and registered model."""

from collections.abc import Mapping

from mlflow import MlflowClient

from coordinator.mlflow_sync.discrepancies import Discrepancy
from coordinator.mlflow_sync.model_card import LONGEST_DESCRIPTION, as_text
from coordinator.mlflow_sync.runs import NOTE
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id

FINAL_ALIAS = "final"

_ORIGIN = "sponge.origin"
_FINAL = "sponge.final"
"""Where Sponge last put the alias, which tells a move by someone else from one that is due."""


class Home:
    def __init__(self, client: MlflowClient, history: History, artifacts: str | None) -> None:
        """`artifacts` is the place for them in an embedded store, which no other run shares."""
        self.client = client
        self.history = history
        self.findings: list[Discrepancy] = []
        slug = history.submission.study.slug
        apart = f"{slug} {short_id(history.origin)}"
        taken = not artifacts and (client.get_experiment_by_name(apart) or self._is_anothers(slug))
        self.name = apart if taken else slug
        self.experiment = self._experiment(artifacts)
        if not self._has_model(self.name):
            tags = {_ORIGIN: history.origin}
            client.create_registered_model(self.name, tags, "A version for each checkpoint.")

    def sync(self, versions: Mapping[str, Manifest]) -> list[Discrepancy]:
        """The list of changes, and the aliases. `versions` has each checkpoint by its number."""
        history, client, findings = self.history, self.client, []
        if changes := " ".join(as_text(str(change)) for change in history.changes):
            client.set_experiment_tag(self.experiment, NOTE, changes[-LONGEST_DESCRIPTION:])
        model = client.get_registered_model(self.name)
        aliases = {alias: str(number) for alias, number in model.aliases.items()}
        found, put = aliases.get(FINAL_ALIAS), model.tags.get(_FINAL)
        due = (number for number, made in versions.items() if made is history.latest)
        final = next(due, None) if history.complete else None
        if found != final:
            if put is not None and put != str(found):
                what = f"the alias {FINAL_ALIAS}"
                findings.append(Discrepancy(f"Model '{self.name}'", what, found, final))
            if final:
                client.set_registered_model_alias(self.name, FINAL_ALIAS, final)
            else:
                client.delete_registered_model_alias(self.name, FINAL_ALIAS)
        if put != str(final):
            client.set_registered_model_tag(self.name, _FINAL, str(final))
        for alias, number in aliases.items():
            gone = number in versions and history.status_of(versions[number]) == "withdrawn"
            if gone and alias != FINAL_ALIAS:
                client.delete_registered_model_alias(self.name, alias)
        return findings

    def _is_anothers(self, name: str) -> bool:
        """On a shared server another run, or other work, may have the study's name."""
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            return self._has_model(name)
        if origin := experiment.tags.get(_ORIGIN):
            return bool(origin != self.history.origin)
        return bool(experiment.tags.get("sponge.study") != self.history.id)

    def _has_model(self, name: str) -> bool:
        return bool(self.client.search_registered_models(f"name = '{name}'"))

    def _experiment(self, artifacts: str | None) -> str:
        if found := self.client.get_experiment_by_name(self.name):
            if found.lifecycle_stage != "active":
                where = f"Experiment '{self.name}'"
                self.findings.append(Discrepancy(where, "the experiment", None, self.name))
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        # Without its kind, MLflow's pages open on traces of language models, and not on runs.
        tags = {
            "sponge.study": self.history.id,
            _ORIGIN: self.history.origin,
            "mlflow.experimentKind": "custom_model_development",
        }
        return self.client.create_experiment(self.name, artifacts, tags)
