"""Formats what a hospital is shown before it lets a result leave its node."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import TypeAdapter

from clinic_node.pilot.review import Review
from clinic_node.privacy.leakage import Leakage
from protocol.jobs.results import METRICS, Analysis, Evaluation, Training
from sponge_core.text_tables import fraction, table_lines

_QUESTIONS = {
    "notes": "Can a training note be told from a held-out one?",
    "words": "Can a rare word of a training note be told from one of a held-out note?",
    "categories": "Can a rare category with some notes be told from one with none?",
}


def review_json(review: Review) -> object:
    """Return a review as JSON values, with the whole result as it would be sent."""
    return TypeAdapter(Review).dump_python(review, mode="json")


def review_lines(review: Review, node: Path) -> Iterator[str]:
    """Yield the lines that list all that would leave the node in the folder `node`."""
    result, outcome = review.result, review.result.outcome
    state = review.verdict or "awaiting approval"
    yield f"Job {review.job[:12]}, study '{review.study}': {review.title} ({state})"
    yield from (f"Warning: {warning}" for warning in review.warnings)
    files = [("the result, as JSON", len(result.canonical()), result.digest)]
    if isinstance(outcome, Training):
        for file in review.files:
            name = "input subnetworks" if file == outcome.manifest.inputs else "own head"
            files.append((name, file.size, file.sha256))
    yield from table_lines([("would leave", "bytes", "SHA-256"), *files], left=3)
    if isinstance(outcome, Training):
        yield f"The weights are in {node / 'files'}, named by their SHA-256."
        yield from _training_lines(outcome)
    else:
        yield from _evaluation_lines(outcome)
    yield f"Time taken: {result.seconds:.0f} s. Bytes pulled: {review.pulled}"
    if review.seal:
        yield f"Seal of all the notes at once, in which no note can be looked up: {review.seal}"
    yield "The name of whoever releases the result leaves too, with the time."
    if review.leakage:
        yield from leakage_lines(review.leakage)
    elif isinstance(outcome, Training):
        yield f"To see what it gives away: sponge audit privacy {node} {outcome.manifest.id[:12]}"


def leakage_lines(leakage: Leakage) -> Iterator[str]:
    """Yield the lines that say how well each privacy attack did on a checkpoint."""
    yield f"What the checkpoint {leakage.sequence} gives away, with 95% intervals. This stays here."
    for target, question in _QUESTIONS.items():
        attacks = [attack for attack in leakage.attacks if attack.target == target]
        if not attacks:
            no_parent = leakage.sequence == "genesis" and target != "notes"
            cause = "it has no parent" if no_parent else "there are too few"
            yield f"{question} Not measured: {cause}."
            continue
        answer = "Better than chance" if any(a.succeeds for a in attacks) else "No sign of it"
        yield f"{question} {answer}, on {attacks[0].members} against {attacks[0].others}."
        rows = [["  from", "AUROC", "true positives at 1% false"]]
        for attack in attacks:
            estimates = (attack.auroc, attack.tpr_at_1_percent_fpr)
            cells = (f"{e.value:.3f} ({e.low:.3f} to {e.high:.3f})" for e in estimates)
            rows.append([f"  {attack.method}", *cells])
        yield from table_lines(rows, left=3)


def _training_lines(training: Training) -> Iterator[str]:
    manifest = training.manifest
    yield f"Training notes, rounded: {manifest.train_notes}"
    if counts := manifest.heads[-1].counts:
        yield f"Notes in each category that is not rare, rounded: {_numbers(filter(None, counts))}"
    if manifest.model_labelled:
        yield f"Clinics whose notes are model-labelled: {', '.join(manifest.model_labelled)}"
    yield f"Loss of each epoch: {_numbers(training.losses)}"
    yield f"Subnetworks' shares of wins: {_numbers(training.wins)}"
    yield "Software: " + ", ".join(f"{name} {v}" for name, v in manifest.software.items())


def _evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    rows = [["split", "heads", "notes", "categories", *METRICS, "shares of wins"]]
    for score in evaluation.scores:
        counts = (str(score.notes), str(score.categories))
        metrics = map(fraction, score.metrics.values())
        wins = f"{_numbers(score.wins)} | {_numbers(score.prototype_wins)}"
        rows.append([score.split, score.reading, *counts, *metrics, wins])
    yield from table_lines(rows, left=2)
    yield f"Best choice of heads on dev: {evaluation.best}"
    if evaluation.model_labelled:
        yield "The result says that the test notes are model-labelled."
    if evaluation.calibration:
        yield "Its calibration: " + ", ".join(f"{k} {v:g}" for k, v in evaluation.calibration)
    if evaluation.analysis:
        yield from _analysis_lines(evaluation.analysis)


def _analysis_lines(analysis: Analysis) -> Iterator[str]:
    estimates = {"macro AP, best choice of heads": analysis.macro_ap}
    for rank, estimate in enumerate(analysis.ranks, start=1):
        estimates[f"macro AP at rank {rank}"] = estimate
    for group in analysis.groups:
        categories = f"{group.categories} categories of {group.by} {group.name}, {group.reading}"
        estimates[f"macro AP of {categories}"] = group.macro_ap
    if falls := analysis.faithfulness:
        for name in ("highlighted", "random", "difference"):
            estimates[f"fall on masking {falls.notes} notes, {name}"] = getattr(falls, name)
    rows = [(k, *map(fraction, (e.value, e.low, e.high))) for k, e in estimates.items() if e]
    return table_lines([("analysis", "value", "from", "to"), *rows])


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:g}" for value in values)
