"""A result that waits at a node, as its hospital is shown it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from deploy.cli.printing import fraction, print_table

if TYPE_CHECKING:
    from clinic_node.pilot.hospital import Review
    from clinic_node.privacy.leakage import Leakage
    from protocol.jobs.analysis import Analysis


_QUESTIONS = {
    "notes": "Can a training note be told from a held-out one?",
    "words": "Can a rare word of a training note be told from one of a held-out note?",
    "categories": "Can a rare category with some notes be told from one with none?",
}


def review_json(review: "Review") -> dict[str, object]:
    return {
        **vars(review),
        "result": review.result.model_dump(mode="json"),
        "files": [file.model_dump() for file in review.files],
        "leakage": review.leakage and review.leakage.model_dump(mode="json"),
    }


def print_review(review: "Review", node: Path) -> None:
    from protocol.jobs.results import METRICS, Training

    result, outcome = review.result, review.result.outcome
    state = review.verdict or "awaiting approval"
    print(f"Job {review.job[:12]}, study '{review.study}': {review.title} ({state})")
    files = [("the result, as JSON", len(result.canonical()), result.digest)]
    if isinstance(outcome, Training):
        inputs = outcome.manifest.inputs
        names = ["input subnetworks" if file == inputs else "own head" for file in review.files]
        files += [(n, f.size, f.sha256) for n, f in zip(names, review.files, strict=True)]
    print_table([("would leave", "bytes", "SHA-256"), *files], left=3)
    if isinstance(outcome, Training):
        software = ", ".join(f"{name} {v}" for name, v in outcome.manifest.software.items())
        print(f"The weights are in {node / 'files'}, named by their SHA-256.")
        print(f"Training notes, rounded: {outcome.manifest.train_notes}")
        if counts := outcome.manifest.heads[-1].counts:
            print(
                f"Notes in each category that is not rare, rounded: {_listed(filter(None, counts))}"
            )
        if guessed := outcome.manifest.model_labelled:
            print(f"Clinics whose notes are model-labelled: {', '.join(guessed)}")
        print(f"Loss of each epoch: {_listed(outcome.losses)}")
        print(f"Subnetworks' shares of wins: {_listed(outcome.wins)}\nSoftware: {software}")
    else:
        rows = [
            (
                *(score.split, score.reading, score.notes, score.categories),
                *map(fraction, score.metrics.values()),
                f"{_listed(score.wins)} | {_listed(score.prototype_wins)}",
            )
            for score in outcome.scores
        ]
        header = ("split", "reading", "notes", "categories", *METRICS, "shares of wins")
        print_table([header, *rows], left=2)
        print(f"Best reading on dev: {outcome.best}")
        if outcome.model_labelled:
            print("It says that the test notes are model-labelled.")
        if outcome.calibration:
            print("Its calibration:", ", ".join(f"{k} {v:g}" for k, v in outcome.calibration))
        if outcome.analysis:
            _print_analysis(outcome.analysis)
    print(f"Time taken: {result.seconds:.0f} s. Bytes pulled: {review.pulled}")
    print("The name of whoever releases it leaves too, with the time.")
    if review.leakage:
        print_leakage(review.leakage)
    elif isinstance(outcome, Training):
        print(f"To see what it gives away: sponge audit privacy {node} {outcome.manifest.id[:12]}")
    print()


def print_leakage(leakage: "Leakage") -> None:
    print(
        f"What the checkpoint {leakage.sequence} gives away, with 95% intervals. This stays here."
    )
    for target, question in _QUESTIONS.items():
        attacks = [attack for attack in leakage.attacks if attack.target == target]
        if not attacks:
            cause = (
                "it has no parent" if leakage.sequence == "genesis" and target != "notes" else ""
            )
            print(f"{question} Not measured: {cause or 'there are too few'}.")
            continue
        found = "Better than chance" if any(one.succeeds for one in attacks) else "No sign of it"
        print(f"{question} {found}, on {attacks[0].members} against {attacks[0].others}.")
        rows = [
            (
                f"  {one.method}",
                *(
                    f"{e.value:.3f} ({e.low:.3f} to {e.high:.3f})"
                    for e in (one.auroc, one.tpr_at_1_percent_fpr)
                ),
            )
            for one in attacks
        ]
        print_table([("  from", "AUROC", "true positives at 1% false"), *rows], left=3)


def _print_analysis(analysis: "Analysis") -> None:
    figures = {"macro AP, best reading": analysis.macro_ap}
    figures |= {f"macro AP at rank {n}": own for n, own in enumerate(analysis.ranks, start=1)}
    for one in analysis.groups:
        what = f"{one.categories} categories of {one.by} {one.name}, {one.reading}"
        figures[f"macro AP of {what}"] = one.macro_ap
    if falls := analysis.faithfulness:
        for name in ("highlighted", "random", "difference"):
            figures[f"fall on masking {falls.notes} notes, {name}"] = getattr(falls, name)
    rows = [(k, *map(fraction, (e.value, e.low, e.high))) for k, e in figures.items() if e]
    print_table([("analysis", "value", "from", "to"), *rows])


def _listed(values: Iterable[float]) -> str:
    return " ".join(f"{value:g}" for value in values)
