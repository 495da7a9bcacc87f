"""Writes a checkpoint's model card in Markdown."""

import html
import re

from coordinator.mlflow_sync.entries import seed_of, software_of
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
_POOLED = "**Pooled: it breaks the rule that notes stay at their clinic.**"
_SYNTHETIC = "These notes are synthetic. The scores are no evidence of quality."
_GAP = "&emsp; | "  # MLflow sets a table's columns with no room between them.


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
