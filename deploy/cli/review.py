"""A result that waits at a node, as its hospital is shown it."""

from pathlib import Path
from typing import TYPE_CHECKING

from deploy.cli.printing import fraction, print_table

if TYPE_CHECKING:
    from deploy.pilot.node import Review


def review_json(review: "Review") -> dict[str, object]:
    return {
        **vars(review),
        "result": review.result.model_dump(mode="json"),
        "files": [file.model_dump() for file in review.files],
    }


def print_review(review: "Review", node: Path) -> None:
    from protocol.results import METRICS, Training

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
    print(f"Time taken: {result.seconds:.0f} s. Bytes pulled: {review.pulled}\n")


def _listed(values: tuple[float, ...]) -> str:
    return " ".join(f"{value:g}" for value in values)
