"""The evaluation job: scores a checkpoint on the clinic's dev and test notes."""

from collections.abc import Sequence
from dataclasses import asdict

from clinic_node.jobs.analyse import Analyser
from clinic_node.notes import ClinicNotes
from clinic_node.privacy import disclosure
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Analysis, Calibration, Evaluation, HeadChoice, Score, Split
from sponge_core.backbone.cache import EncodingCache
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress


def evaluate(
    model: Sponge, offer: JobOffer, notes: ClinicNotes, cache: EncodingCache, progress: Progress
) -> Evaluation:
    """Score dev and test with the clinic's head, the newest head, and all heads (Hydra)."""
    clinic, privacy = offer.job.clinic, notes.privacy
    counts = model.labels.targets([note.categories for note in notes.all]).sum(axis=0)
    heads: dict[HeadChoice, str | None] = {"own": clinic} if clinic in model.heads else {}
    heads |= {"newest": model.newest_head, "hydra": None}
    splits: list[Split] = ["dev", "test"] if "dev" in notes.splits else ["test"]
    cache.fill([note.text for split in splits for note in notes.splits[split]], progress)
    scores, calibration, analysis = [], None, None
    for split in splits:
        targets = model.labels.targets([note.categories for note in notes.splits[split]])
        texts = [note.text for note in notes.splits[split]]
        by_head = score_notes(
            model, texts, set(heads.values()), cache.note, progress, f"scoring {split}"
        )
        logits = {choice: by_head[head].logits for choice, head in heads.items()}
        shown = disclosure.scored_categories(targets, counts, privacy)
        metrics = {
            head: asdict(ranking_metrics(targets[:, shown], output.logits[:, shown]))
            for head, output in by_head.items()
        }
        scores += [
            Score(
                split=split,
                reading=choice,
                wins=disclosure.coarse_shares(by_head[head].wins),
                prototype_wins=disclosure.coarse_shares(by_head[head].prototype_wins),
                **metrics[head],
            )
            for choice, head in heads.items()
        ]
        best = best_head_choice(scores)
        if split == "dev" and model.settings.calibrate:
            used = disclosure.calibrated_categories(counts, privacy)
            fitted = fit_calibration(targets[:, used], logits[best][:, used])
            calibration = Calibration(**fitted._asdict())
        if split == "test" and offer.job.analyse:
            analyser = Analyser(model, notes.splits["test"], shown, cache, progress)
            analysis = Analysis(
                macro_ap=analyser.macro_ap(logits[best]),
                ranks=analyser.ranks(heads.get("own") or model.newest_head),
                groups=tuple(analyser.groups(offer.parent, logits)),
                faithfulness=analyser.faithfulness(heads[best], privacy),
            )
    return Evaluation(
        best=best,
        scores=tuple(scores),
        calibration=calibration,
        analysis=analysis,
        model_labelled=any(note.is_model_labelled for note in notes.splits["test"]),
    )


def best_head_choice(scores: Sequence[Score]) -> HeadChoice:
    """Return the first head choice with the highest macro AP on dev, or Hydra if dev has none."""
    on_dev = {s.reading: s.macro_ap for s in scores if s.split == "dev" and s.macro_ap is not None}
    return max(on_dev, key=lambda choice: on_dev[choice], default="hydra")
