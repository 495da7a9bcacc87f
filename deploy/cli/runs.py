"""Commands that make or read a run folder."""

import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli.options import (
    REF_HELP,
    Backbone,
    Engine,
    Json,
    Mlflow,
    ModelOut,
    Run,
    Seed,
    Study,
    Threads,
)
from deploy.cli.printing import fraction, print_exported, print_json, print_table
from deploy.cli.progress import showing_progress

if TYPE_CHECKING:
    from deploy.simulation.forecast import Forecast
    from deploy.simulation.simulate import Outcome

_OUT_HELP = "The run folder: new, or one to resume."


def demo(
    out: Annotated[Path, Option(metavar="RUN", help=_OUT_HELP)] = Path("runs/demo"),
    backbone: Backbone = None,
) -> None:
    """Run a fleet of four synthetic clinics. It needs no data."""
    with showing_progress() as progress:
        outcome = api.demo(out, backbone=backbone, progress=progress)
    _print_outcome(outcome)
    print("These notes are synthetic. The scores are no evidence of quality.")


def simulate(
    study: Annotated[Path, Argument(metavar="STUDY", help="The study's YAML file.")],
    out: Annotated[Path | None, Option(metavar="RUN", help=_OUT_HELP)] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list the jobs, and estimate time and disk.")
    ] = False,
    engine: Engine = "flower",
    seed: Seed = None,
    threads: Threads = None,
    keep_messages: Annotated[
        bool, Option("--keep-messages", help="Copy every message to RUN/messages.")
    ] = False,
    mlflow: Mlflow = None,
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="A Ray cluster to run the clinics on.")
    ] = None,
    gpu_share: Annotated[
        float | None, Option(metavar="SHARE", help="Of a GPU, for each clinic. [default: 1]")
    ] = None,
) -> None:
    """Run a study on this machine or a cluster, or resume it."""
    if dry_run:
        _print_forecast(api.dry_run(study, out, seed=seed, threads=threads))
        return
    if out is None:
        raise BadParameter("name the run folder, or give --dry-run.", param_hint="--out")
    with showing_progress() as progress:
        outcome = api.simulate(
            study,
            out,
            engine=engine,
            seed=seed,
            threads=threads,
            keep_messages=keep_messages,
            mlflow=mlflow,
            ray_address=ray_address,
            gpu_share=gpu_share,
            progress=progress,
        )
    _print_outcome(outcome)


def lineage(
    run: Run,
    ref: Annotated[str | None, Argument(metavar="[REF]", help=REF_HELP)] = None,
    study: Study = None,
    as_json: Json = False,
) -> None:
    """Show every checkpoint, or one and its ancestors."""
    from coordinator.registry.lineage import lineage_tree

    checkpoints = api.lineage(run, ref, study=study)
    if as_json:
        print_json([asdict(checkpoint) for checkpoint in checkpoints])
    else:
        print(lineage_tree(checkpoints))


def export(
    run: Run,
    ref: Annotated[str, Argument(metavar="REF", help=REF_HELP)],
    out: ModelOut,
    study: Study = None,
) -> None:
    """Write a checkpoint as a model that works without the run."""
    print_exported(api.export(run, ref, out, study=study), out)


def report(run: Run, study: Study = None) -> None:
    """Write RUN/report.html and RUN/results.json again."""
    print(api.report(run, study=study))


def ui(
    run: Run,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 5000,
    host: Annotated[str, Option(help="The pages ask for no password.")] = "127.0.0.1",
) -> None:
    """Serve the run's lineage in MLflow."""
    with suppress(KeyboardInterrupt), api.ui(run, host=host, port=port) as address:
        print(address, flush=True)
        print(f"The checkpoints are at {address}/#/models. Ctrl-C stops it.", file=sys.stderr)
        while True:
            signal.pause()


def _print_outcome(outcome: "Outcome") -> None:
    rows = [
        (
            gain.clinic,
            *(fraction(score.macro_ap if score else None) for score in (gain.alone, gain.fleet)),
            fraction(gain.difference(), "+"),
        )
        for gain in outcome.gains
    ]
    print("Macro average precision on each clinic's test notes")
    print_table([("clinic", "alone", "with the fleet", "difference"), *rows])
    print(f"\nReport:  {outcome.report}\nLineage: sponge ui {shlex.quote(str(outcome.folder))}")


def _print_forecast(forecast: "Forecast") -> None:
    jobs = forecast.jobs
    rows = [(job.study, job.clinic, job.kind, job.checkpoint, _rough(job.seconds)) for job in jobs]
    print_table([("study", "clinic", "to", "checkpoint", "time"), *rows], left=4)
    trainings = sum(job.kind == "train" for job in jobs)
    print(
        f"\n{len(jobs):,} jobs: {trainings:,} to train and {len(jobs) - trainings:,} to evaluate.\n"
        f"Roughly {_rough(forecast.seconds)} on this machine, one job at a time, and "
        f"{forecast.bytes / 1e9:,.2f} GB of disk."
    )


def _rough(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, length = next((one for one in units if seconds >= 2 * one[1]), ("s", 1))
    return f"{seconds / length:,.0f} {unit}"
