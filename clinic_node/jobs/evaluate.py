"""Training and evaluation, reduced to what may leave the clinic."""

from collections.abc import Sequence
from dataclasses import asdict

from clinic_node.jobs.analyse import Analyst
from clinic_node.notes import ClinicNotes
from clinic_node.privacy.disclosure import calibrated_categories, rounded_shares, scored_categories
from clinic_node.settings import NodeSettings
from protocol.jobs import results
from protocol.jobs.analysis import Analysis, HeadChoice
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Evaluation, Score, Split
from sponge_core.backbone.cache import EncodingCache
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress


def evaluate(
    model: Sponge,
    offer: JobOffer,
    node: NodeSettings,
    notes: ClinicNotes,
    cache: EncodingCache,
    progress: Progress,
) -> Evaluation:
    """Score dev and test with each reading. Dev alone chooses among them."""
    clinic, every = node.clinic, [note for own in notes.splits.values() for note in own]
    counts = model.labels.targets([note.categories for note in every]).sum(axis=0)
    heads: dict[HeadChoice, str | None] = {"own": clinic} if clinic in model.heads else {}
    heads |= {"newest": model.newest, "hydra": None}
    splits: list[Split] = ["dev", "test"] if "dev" in notes.splits else ["test"]
    cache.fill([note.text for split in splits for note in notes.splits[split]], progress)
    scores, calibration = [], None
    for split in splits:
        own = notes.splits[split]
        targets = model.labels.targets([note.categories for note in own])
        texts = [note.text for note in own]
        found = score_notes(
            model, texts, set(heads.values()), cache.note, progress, f"scoring {split}"
        )
        shown = scored_categories(targets, counts, node.privacy)
        metrics = {
            head: asdict(ranking_metrics(targets[:, shown], one.logits[:, shown]))
            for head, one in found.items()
        }
        scores += [
            Score(
                split=split,
                reading=reading,
                wins=rounded_shares(found[head].wins),
                prototype_wins=rounded_shares(found[head].prototype_wins),
                **metrics[head],
            )
            for reading, head in heads.items()
        ]
        if split == "dev" and model.settings.calibrate:
            used, best = calibrated_categories(counts, node.privacy), heads[best_reading(scores)]
            fitted = fit_calibration(targets[:, used], found[best].logits[:, used])
            calibration = results.Calibration(**fitted._asdict())
    chosen, analysis = best_reading(scores), None
    if offer.job.analyse:
        analyst = Analyst(model, notes.splits["test"], shown, cache, progress)
        logits = {reading: found[head].logits for reading, head in heads.items()}
        analysis = Analysis(
            macro_ap=analyst.macro_ap(logits[chosen]),
            ranks=analyst.ranks(heads.get("own") or model.newest),
            groups=tuple(
                analyst.groups(offer.parent, {r: own for r, own in logits.items() if r != "own"})
            ),
            faithfulness=analyst.faithfulness(heads[chosen], node.privacy),
        )
    return Evaluation(
        best=chosen,
        scores=tuple(scores),
        calibration=calibration,
        analysis=analysis,
        model_labelled=any(note.is_model_labelled for note in notes.splits["test"]),
    )


def best_reading(scores: Sequence[Score]) -> HeadChoice:
    """The first reading with the highest macro AP on dev. Hydra if dev cannot tell."""
    on_dev = {s.reading: s.macro_ap for s in scores if s.split == "dev" and s.macro_ap is not None}
    return max(on_dev, key=lambda reading: on_dev[reading], default="hydra")
