"""The training job: fine-tunes the parent on the clinic's notes, and makes the child checkpoint."""

from clinic_node.checkpoints import head_files, software_versions
from clinic_node.notes import ClinicNotes
from clinic_node.privacy import disclosure
from protocol.checkpoints.manifest import FileRef, rounded_count, with_model_labels
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Training
from sponge_core.backbone.cache import EncodingCache
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress
from sponge_core.training.finetune import calibrate, finetune


def train(
    model: Sponge, offer: JobOffer, notes: ClinicNotes, cache: EncodingCache, progress: Progress
) -> tuple[Training, Files]:
    """Train `model`, and return what may leave: the child's manifest, figures and changed files."""
    job, parent, privacy = offer.job, offer.parent, notes.privacy
    train_notes, dev_notes = notes.splits["train"], notes.splits["dev"]
    smallest, learn_rare = privacy.smallest_count, privacy.rare_categories == "learn"
    summary = finetune(
        model, job.clinic, train_notes, cache, job.seed, progress, smallest, learn_rare, dev_notes
    )
    counts = model.labels.targets([note.categories for note in train_notes]).sum(axis=0)
    if model.settings.calibrate:
        categories = disclosure.calibrated_categories(counts, privacy)
        calibrate(model, dev_notes, categories, cache, progress)

    files = model.to_files()
    *other_heads, new_head = head_files(files)
    if job.analyse:
        new_head = new_head.model_copy(update={"counts": disclosure.coarse_counts(counts, privacy)})
    parent_heads = {head.name: head for head in parent.heads}
    changes = {
        "parents": (job.parent,),
        "clinic": job.clinic,
        "sequence": (*parent.sequence, job.clinic),
        "job": job,
        "settings": job.settings,
        "inputs": FileRef.of(files.inputs),
        "heads": (*(parent_heads[head.name] for head in other_heads), new_head),
        "software": software_versions(),
        "train_notes": rounded_count(len(train_notes)),
    }
    if any(note.is_model_labelled for note in (*train_notes, *dev_notes)):
        changes["model_labelled"] = with_model_labels(parent, job.clinic)
    if parent.format_version > 1:
        changes["pool"] = notes.pool
    training = Training(
        manifest=parent.model_copy(update=changes),
        losses=disclosure.coarse_losses(summary.losses, counts, privacy),
        wins=disclosure.coarse_shares(summary.wins),
    )
    return training, [files.inputs, files.heads[job.clinic]]
