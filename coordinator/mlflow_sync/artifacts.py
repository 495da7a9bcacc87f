"""A checkpoint as MLflow artifacts: a pyfunc model with no pickle, its card and its picture."""

import html
import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import yaml
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from coordinator.mlflow_sync.entries import Difference, differences, seed_of, software_of
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.files import file_digest
from protocol.records import sha256, short_id

MODEL, CARD, PICTURE = "checkpoint", "model-card.md", "lineage.png"

# The loader is named by a string, so that the coordinator needs no torch, and must stay importable
# for ever. The model has no signature: MLflow's check of one would quote the notes in its error.
_FLAVOR = {"loader_module": "deploy.pyfunc", "config": {"backbone": "", "head": ""}}
_REQUIREMENTS = "requirements.txt"
_REQUIREMENTS_TITLE = "# The libraries of sponge-fleet "
LONGEST_DESCRIPTION = 5000
_NOTICES = {
    "withdrawn": "**Withdrawn. Do not use it.** Copies already pulled cannot be called back.",
    "held": "**Held. Do not use it.** It, or an ancestor, did much worse than its parent.",
    "unjudged": "**Not judged yet.**",
}
_MAKERS = {"genesis": "the operator", "average": "the coordinator, as the mean of its parents"}
_USE = (
    "It ranks diagnosis categories for a clinical note. It is research software, not a "
    "medical device, and its probabilities may be off at another clinic. Clinics' updates carry no "
    "differential privacy. This page is a copy: `sponge audit verify` is the proof."
)
_POOLED = "**Pooled: it breaks the rule that notes stay at their clinic.**"
_SYNTHETIC = "These notes are synthetic. The scores are no evidence of quality."
_GAP = "&emsp; | "  # MLflow sets a table's columns with no room between them.


@dataclass
class Artifacts:
    """Writes and checks the artifacts of one checkpoint's run."""

    repository: ArtifactRepository
    files: FileStore
    checkpoint: Manifest
    history: History

    @property
    def withdrawn(self) -> bool:
        """Whether the checkpoint was withdrawn, so that MLflow must hold none of its weights."""
        return self.history.status_of(self.checkpoint) == "withdrawn"

    def write(self, parts: Collection[str], card: str) -> None:
        """Replace those of `MODEL`, `CARD` and `PICTURE` that are in `parts`.

        The model's requirements are always written, since they change with Sponge's version.
        """
        if MODEL in parts:
            if self._exists(MODEL):
                self.repository.delete_artifacts(MODEL)
            for digest in self._digests():
                path = self.files.verified_path(digest)
                self.repository.log_artifact(str(path), f"{MODEL}/files")
            for name, content in self._small_files().items():
                self._write_file(name, content, MODEL)
        self._write_file(_REQUIREMENTS, _requirements().encode(), MODEL)
        if CARD in parts:
            self._write_file(CARD, card.encode())
        if PICTURE in parts:
            from coordinator.report.charts import ancestry_png

            self._write_file(PICTURE, ancestry_png(self.history.ancestry(self.checkpoint)))

    def changed_files(self, card: str) -> Iterator[Difference]:
        """Yield each file that differs, with both digests. The picture need only exist."""
        expected = {
            **{f"{MODEL}/files/{digest}": digest for digest in self._digests()},
            **{f"{MODEL}/{name}": sha256(text) for name, text in self._small_files().items()},
            CARD: sha256(card.encode()),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name in filter(self._exists, (MODEL, CARD)):
                self.repository.download_artifacts(name, folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            actual = {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}
            if _should_be_current(Path(folder, MODEL, _REQUIREMENTS)):
                expected[f"{MODEL}/{_REQUIREMENTS}"] = sha256(_requirements().encode())
            else:
                actual.pop(f"{MODEL}/{_REQUIREMENTS}", None)
        yield from differences(actual, expected)
        if not self._exists(PICTURE):
            yield PICTURE, None, "a picture"

    def _exists(self, name: str) -> bool:
        return any(artifact.path == name for artifact in self.repository.list_artifacts())

    def _digests(self) -> list[str]:
        files = () if self.withdrawn else self.checkpoint.files
        return list(dict.fromkeys(file.sha256 for file in files))

    def _small_files(self) -> dict[str, bytes]:
        notice = {"WITHDRAWN": b"This checkpoint was withdrawn.\n"} if self.withdrawn else {}
        description = yaml.safe_dump({"flavors": {"python_function": _FLAVOR}}).encode()
        return {**notice, "manifest.json": self.checkpoint.canonical(), "MLmodel": description}

    def _write_file(self, name: str, content: bytes, under: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(content)
            self.repository.log_artifact(str(Path(folder, name)), under)


@cache
def _requirements() -> str:
    """Return the model's requirements file.

    Sponge's own name is only a comment: on a package index it could be a stranger's package.
    """
    libraries = [line for line in metadata.requires("sponge-fleet") or () if "extra ==" not in line]
    lines = (
        f"{_REQUIREMENTS_TITLE}{metadata.version('sponge-fleet')}.",
        "# The model also needs Sponge itself, which is on no package index. Install it from its",
        "# source: pip install --constraint SOURCE/constraints.txt SOURCE",
        *libraries,
    )
    return "".join(f"{line}\n" for line in lines)


def _should_be_current(requirements: Path) -> bool:
    """Return whether a requirements file is there, and is not that of another version of Sponge."""
    if not requirements.is_file():
        return False
    title = requirements.read_text("utf-8", "replace").partition("\n")[0]
    return not title.startswith(_REQUIREMENTS_TITLE) or _requirements().startswith(f"{title}\n")


def model_card(checkpoint: Manifest, history: History, origin: str, picture: str) -> str:
    """Return the card. `origin` links to the parents, and `picture` is the lineage's address."""
    release = history.releases.get(checkpoint.id)
    judgement = history.judgements.get(checkpoint.sequence)
    maker = f"clinic {checkpoint.clinic}, on about {checkpoint.train_notes} notes"
    signed = release and f"{release}, under the key {short_id(release.signer)}"
    facts = {
        "Made by": maker if checkpoint.clinic else _MAKERS[checkpoint.step],
        "Contributing clinics": ", ".join(checkpoint.contributors) or "none",
        "Trained on model-labelled notes": ", ".join(checkpoint.model_labelled),
        "Release": signed or "unsigned",
        "Verdict": judgement and str(judgement),
        "Seed": str(seed_of(checkpoint, history)),
        "Settings": ", ".join(f"{k}={v}" for k, v in sorted(checkpoint.settings.items())),
        "Software": software_of(checkpoint),
    }
    name = escape_markdown(checkpoint.name[-200:])
    parts = [
        _NOTICES.get(history.status_of(checkpoint)),
        f"Checkpoint {name} ({short_id(checkpoint.id)}). {origin}",
        f"![The lineage]({picture})",
        "\n".join(f"- **{key}:** {escape_markdown(fact)}" for key, fact in facts.items() if fact),
        _USE,
        _POOLED if history.plan.pooled else None,
        _SYNTHETIC if history.submission.study.synthetic else None,
        _score_table(checkpoint, history),
    ]
    return "\n\n".join(filter(None, parts))


def as_description(card: str) -> str:
    """Cut a card to the length that MLflow keeps of a description."""
    if len(card) <= LONGEST_DESCRIPTION:
        return card
    rest = "\n\nThe rest is in the run's `model-card.md`."
    return card[: LONGEST_DESCRIPTION - len(rest)].rpartition("\n")[0] + rest


def escape_markdown(text: str) -> str:
    """Escape text, so that a name which a member chose cannot become a link or a picture."""
    escaped = re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))
    return escaped.replace("://", ":&#47;/")


def _score_table(checkpoint: Manifest, history: History) -> str | None:
    rows = []
    for clinic in history.clinics:
        if score := history.test_score(checkpoint, clinic):
            figures = ("–" if value is None else f"{value:.3f}" for value in score.metrics.values())
            cells = (escape_markdown(clinic), str(score.notes), score.reading, *figures)
            rows.append(f"| {_GAP.join(cells)} |")
    names = ("Tested at", "Notes", "Head", "Macro AP", "Macro AUROC", "Micro AUROC", "Macro PRAUC")
    header = f"| {_GAP.join(names)} |"
    return "\n".join((header, "|---" * 7 + "|", *rows)) if rows else None
