"""A checkpoint's model card, in Markdown. These are pure functions."""

import html
import re

from coordinator.mlflow_sync.entries import seed_of
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id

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
# MLflow sets a table's columns with no room between them.
_GAP = "&emsp; | "


def model_card(checkpoint: Manifest, history: History, origin: str, picture: str) -> str:
    """`origin` is a sentence with links to the parent, and `picture` the lineage's address."""
    own, study = checkpoint.id, history.submission.study
    release, verdict = history.releases.get(own), history.verdicts.get(checkpoint.sequence)
    maker = f"clinic {checkpoint.clinic}, on about {checkpoint.train_notes} notes"
    facts = {
        "Made by": maker if checkpoint.clinic else _MAKERS[checkpoint.step],
        "Contributing clinics": ", ".join(checkpoint.contributors) or "none",
        "Trained on model-labelled notes": ", ".join(checkpoint.model_labelled),
        "Release": f"{release}, under the key {short_id(release.signer)}"
        if release
        else "unsigned",
        "Verdict": verdict and str(verdict),
        "Seed": str(seed_of(checkpoint, history)),
        "Settings": ", ".join(f"{k}={v}" for k, v in sorted(checkpoint.settings.items())),
        "Software": ", ".join(f"{k} {v}" for k, v in sorted(checkpoint.software.items())),
    }
    parts = [
        _NOTICES.get(history.status_of(checkpoint)),
        f"Checkpoint {as_text(checkpoint.name[-200:])} ({short_id(own)}). {origin}",
        f"![The lineage]({picture})",
        "\n".join(f"- **{name}:** {as_text(fact)}" for name, fact in facts.items() if fact),
        _USE,
        "**Pooled: it breaks the rule that notes stay at their clinic.**" * history.plan.pooled,
        "These notes are synthetic. The scores are no evidence of quality." * study.synthetic,
        _scores(checkpoint, history),
    ]
    return "\n\n".join(filter(None, parts))


def shortened(card: str) -> str:
    """To what MLflow keeps of a description."""
    if len(card) <= LONGEST_DESCRIPTION:
        return card
    rest = "\n\nThe rest is in the run's `model-card.md`."
    return card[: LONGEST_DESCRIPTION - len(rest)].rpartition("\n")[0] + rest


def as_text(text: str) -> str:
    """A name that a member chose must not become a link or a picture."""
    escaped = re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))
    return escaped.replace("://", ":&#47;/")


def _scores(checkpoint: Manifest, history: History) -> str | None:
    rows = []
    for clinic in history.clinics:
        if score := history.test_score(checkpoint, clinic):
            figures = ("–" if value is None else f"{value:.3f}" for value in score.metrics.values())
            cells = (as_text(clinic), str(score.notes), score.reading, *figures)
            rows.append(f"| {_GAP.join(cells)} |")
    names = ("Tested at", "Notes", "Head", "Macro AP", "Macro AUROC", "Micro AUROC", "Macro PRAUC")
    header = f"| {_GAP.join(names)} |"
    return "\n".join((header, "|---" * 7 + "|", *rows)) if rows else None
