"""The commands that make, read or tidy a run folder, from `sponge simulate` to `sponge cache`."""

import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli import options
from deploy.cli.options import REF_HELP, Backbone, Json, ModelOut, Ref, Run, Study, command_group
from deploy.cli.printing import print_exported, print_json, print_table, showing_progress
from sponge_core.text_tables import fraction

if TYPE_CHECKING:
    from deploy.simulation.forecast import Forecast
    from deploy.simulation.simulate import Outcome

_OUT = "The run folder to write: a new one, or one to resume."
_DRY_RUN = (
    "Only check the study, list the jobs that are left, and estimate time and disk. The time is "
    "for one job at once, with no early stop and no analyses. --out is then optional."
)
_MESSAGES = "Copy every message between the coordinator and the clinics to RUN/messages."
_RAY = "Run the clinics on the Ray cluster with this head. Use one of that cluster's machines."
_GPU_SHARE = "The share of one GPU that each clinic takes, from 0 to 1. By default, a whole one."
_HOST = (
    "The address to listen on, or 0.0.0.0 for all of this machine's. The pages ask for no "
    "password, so all who reach them can read and change MLflow's copy."
)
_CACHED = (
    "A node's folder or a simulation's run folder, whose encoded notes are deleted. Without it, "
    "your own cache of genesis models and encoded public titles is deleted."
)

cache = command_group("Free the disk space of files that can be computed again.")


def demo(
    out: Annotated[Path, Option(metavar="RUN", help=_OUT)] = Path("runs/demo"),
    backbone: Backbone = None,
) -> None:
    """Simulate four synthetic clinics. No data is needed."""
    with showing_progress() as progress:
        outcome = api.demo(out, backbone=backbone, progress=progress)
    _print_outcome(outcome)
    print("These notes are synthetic. The scores are no evidence of quality.")


def simulate(
    study: options.StudyFile,
    out: Annotated[Path | None, Option(metavar="RUN", help=_OUT)] = None,
    dry_run: Annotated[bool, Option("--dry-run", help=_DRY_RUN)] = False,
    engine: options.Engine = "flower",
    seed: options.StudySeed = None,
    threads: options.Threads = None,
    keep_messages: Annotated[bool, Option("--keep-messages", help=_MESSAGES)] = False,
    mlflow: options.Mlflow = None,
    ray_address: Annotated[str | None, Option(metavar="HOST:PORT", help=_RAY)] = None,
    gpu_share: Annotated[float | None, Option(metavar="SHARE", help=_GPU_SHARE)] = None,
) -> None:
    """Run a study on this machine or a cluster, or resume it.

    The study file, the notes, the backbone and the free disk space are checked before anything is
    written. If a run is stopped, the same command resumes it and ends with the same weights.
    """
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
    """Show every checkpoint, or REF and its ancestors, as a tree."""
    from coordinator.registry.lineage import lineage_tree

    checkpoints = api.lineage(run, ref, study=study)
    if as_json:
        print_json([asdict(checkpoint) for checkpoint in checkpoints])
    else:
        print(lineage_tree(checkpoints))


def export(run: Run, ref: Ref, out: ModelOut, study: Study = None) -> None:
    """Save a checkpoint as a model that works without the run."""
    print_exported(api.export(run, ref, out, study=study), out)


def report(run: Run, study: Study = None) -> None:
    """Write RUN/report.html, RUN/results.json and the tables again."""
    print(api.report(run, study=study))


def ui(
    run: Run,
    port: Annotated[int, Option(min=0, max=65535, help="The port, or 0 for a free one.")] = 5000,
    host: Annotated[str, Option(help=_HOST)] = "127.0.0.1",
) -> None:
    """Serve the run's lineage in MLflow's web pages, until stopped."""
    with suppress(KeyboardInterrupt), api.ui(run, host=host, port=port) as address:
        print(address, flush=True)
        print(f"The checkpoints are at {address}/#/models. Ctrl-C stops it.", file=sys.stderr)
        while True:
            signal.pause()


@cache.command()
def clear(
    folder: Annotated[Path | None, Argument(metavar="[NODE|RUN]", help=_CACHED)] = None,
) -> None:
    """Delete cached encodings. No result changes, but the next job takes longer."""
    print(f"Freed {api.clear_cache(folder) / 1e6:,.1f} MB.")


def _print_outcome(outcome: "Outcome") -> None:
    rows = [("clinic", "alone", "with the fleet", "difference")]
    for gain in outcome.gains:
        alone, fleet = (fraction(s.macro_ap if s else None) for s in (gain.alone, gain.fleet))
        rows.append((gain.clinic, alone, fleet, fraction(gain.difference(), "+")))
    print("Macro average precision on each clinic's test notes")
    print_table(rows)
    print(f"\nReport:  {outcome.report}\nLineage: sponge ui {shlex.quote(str(outcome.folder))}")


def _print_forecast(forecast: "Forecast") -> None:
    jobs = forecast.jobs
    rows = [(j.study, j.clinic, j.kind, j.checkpoint, _duration(j.seconds)) for j in jobs]
    print_table([("study", "clinic", "to", "checkpoint", "time"), *rows], left=4)
    trainings = sum(job.kind == "train" for job in jobs)
    print(
        f"\n{len(jobs):,} jobs: {trainings:,} to train and {len(jobs) - trainings:,} to evaluate.\n"
        f"Roughly {_duration(forecast.seconds)} on this machine, one job at a time, and "
        f"{forecast.bytes / 1e9:,.2f} GB of disk."
    )


def _duration(seconds: float) -> str:
    """Format a duration in the largest unit of which it has at least two."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"
