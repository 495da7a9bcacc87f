"""Training and evaluation, reduced to what may leave the clinic."""

from collections.abc import Sequence
from dataclasses import asdict

from clinic_node.analyses import Analyst
from clinic_node.checkpoints import child_checkpoint
from clinic_node.disclosure import (
    calibrated_categories,
    coarse_counts,
    may_give_losses,
    scored_categories,
)
from clinic_node.notes import ClinicNotes
from clinic_node.settings import NodeSettings
from protocol import results
from protocol.analysis import Analysis, Reading
from protocol.exchange import Files, Offer
from protocol.results import Evaluation, Score, Split, Training
from protocol.study import Privacy
from sponge_core.model.cache import EncodingCache
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress
from sponge_core.scoring.calibration import Calibration
from sponge_core.scoring.metrics import measure
from sponge_core.scoring.scores import score
from sponge_core.training.finetune import calibrate, finetune


def train(
    model: Sponge,
    offer: Offer,
    privacy: Privacy,
    notes: ClinicNotes,
    cache: EncodingCache,
    progress: Progress,
) -> tuple[Training, Files]:
    own = notes.splits["train"]
    summary = finetune(
        model,
        offer.job.clinic,
        own,
        cache,
        offer.job.seed,
        progress,
        privacy.smallest_count,
        privacy.rare_categories == "learn",
        notes.splits["dev"],
    )
    counts = model.labels.targets([note.categories for note in own]).sum(axis=0)
    if model.settings.calibrate:
        calibrate(
            model, notes.splits["dev"], calibrated_categories(counts, privacy), cache, progress
        )
    released = coarse_counts(counts, privacy) if offer.job.analyse else None
    guessed = any(note.is_model_labelled for note in (*own, *notes.splits["dev"]))
    manifest, files = child_checkpoint(model.to_files(), offer, len(own), released, guessed)
    losses = tuple(round(loss, 3) for loss in summary.losses if may_give_losses(counts, privacy))
    return Training(manifest=manifest, losses=losses, wins=_shares(summary.wins)), files


def evaluate(
    model: Sponge,
    offer: Offer,
    node: NodeSettings,
    notes: ClinicNotes,
    cache: EncodingCache,
    progress: Progress,
) -> Evaluation:
    """Score dev and test with each reading. Dev alone chooses among them."""
    clinic, every = node.clinic, [note for own in notes.splits.values() for note in own]
    counts = model.labels.targets([note.categories for note in every]).sum(axis=0)
    heads: dict[Reading, str | None] = {"own": clinic} if clinic in model.heads else {}
    heads |= {"newest": model.newest, "hydra": None}
    splits: list[Split] = ["dev", "test"] if "dev" in notes.splits else ["test"]
    cache.fill([note.text for split in splits for note in notes.splits[split]], progress)
    scores, calibration = [], None
    for split in splits:
        own = notes.splits[split]
        targets = model.labels.targets([note.categories for note in own])
        texts = [note.text for note in own]
        found = score(model, texts, set(heads.values()), cache.note, progress, f"scoring {split}")
        shown = scored_categories(targets, counts, node.privacy)
        metrics = {
            head: asdict(measure(targets[:, shown], one.logits[:, shown]))
            for head, one in found.items()
        }
        scores += [
            Score(
                split=split,
                reading=reading,
                wins=_shares(found[head].wins),
                prototype_wins=_shares(found[head].prototype_wins),
                **metrics[head],
            )
            for reading, head in heads.items()
        ]
        if split == "dev" and model.settings.calibrate:
            used, best = calibrated_categories(counts, node.privacy), heads[best_reading(scores)]
            fitted = Calibration.fit(targets[:, used], found[best].logits[:, used])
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


def best_reading(scores: Sequence[Score]) -> Reading:
    """The first reading with the highest macro AP on dev. Hydra if dev cannot tell."""
    on_dev = {s.reading: s.macro_ap for s in scores if s.split == "dev" and s.macro_ap is not None}
    return max(on_dev, key=lambda reading: on_dev[reading], default="hydra")


def _shares(counts: Sequence[int]) -> tuple[float, ...]:
    # Counts, or shares with more digits, would give away the exact number of training notes.
    return tuple(round(count / sum(counts), 2) for count in counts)
