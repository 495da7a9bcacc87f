"""The training job: fine-tunes the model, and reports only what may leave the clinic."""

from clinic_node.checkpoints import child_checkpoint
from clinic_node.notes import ClinicNotes
from clinic_node.privacy.disclosure import (
    calibrated_categories,
    coarse_counts,
    may_give_losses,
    rounded_shares,
)
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Training
from protocol.study.clinic import Privacy
from sponge_core.backbone.cache import EncodingCache
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress
from sponge_core.training.finetune import calibrate, finetune


def train(
    model: Sponge,
    offer: JobOffer,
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
    return Training(manifest=manifest, losses=losses, wins=rounded_shares(summary.wins)), files
