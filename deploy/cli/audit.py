"""`sponge audit`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from deploy import api
from deploy.cli.options import Json, Mlflow, Node, Run, group
from deploy.cli.printing import print_json, print_table
from deploy.cli.progress import showing_progress
from deploy.cli.review import print_leakage

if TYPE_CHECKING:
    from coordinator.audit.verification import Verification

app = group("Prove a model's lineage, and measure what a checkpoint gives away.")


@app.command()
def verify(
    target: Annotated[Path, Argument(metavar="RUN|BUNDLE|MODEL", help="What to check.")],
    receipt: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A node's receipts.jsonl, or its folder. Repeat it."),
    ] = None,
    ca: Annotated[
        str | None, Option(metavar="FINGERPRINT", help="Of the coordinator's authority.")
    ] = None,
    clinic: Annotated[
        list[str] | None,
        Option(metavar="NAME=FINGERPRINT", help="Of a clinic's signing key. Repeat it."),
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Say which checkpoint this is.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every file, signature and link. Ends with status 1 at the first that is broken."""
    pins: dict[str, list[str]] = {}
    for given in clinic or ():
        name, _, fingerprint = given.rpartition("=")
        if not name:
            raise BadParameter("write each --clinic as NAME=FINGERPRINT.")
        pins.setdefault(name.strip(), []).append(fingerprint)
    found = api.audit_verify(target, receipts=receipt or (), ca=ca, clinics=pins, model=model)
    if as_json:
        print_json(asdict(found))
    elif found.ok:
        _print_verified(found)
        for warning in found.warnings:
            print(f"warning: {warning}", file=sys.stderr)
    if not found.ok:
        print(f"error: {found.broken}", file=sys.stderr)
        raise Exit(1)


@app.command()
def bundle(
    run: Annotated[
        Path, Argument(metavar="RUN", help="The coordinator's folder, or one from `study enroll`.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="A zip archive.")],
) -> None:
    """Write the ledger and every checkpoint to one archive that verifies offline."""
    found = api.audit_bundle(run, out)
    print(f"Wrote {out}: {_counts(found)}.")


@app.command()
def sync(run: Run, mlflow: Mlflow = None, as_json: Json = False) -> None:
    """Rebuild MLflow's mirror from the ledger, and report what someone had changed there."""
    findings = api.audit_sync(run, mlflow=mlflow)
    if as_json:
        print_json([asdict(finding) for finding in findings])
        return
    for finding in findings:
        print(finding)
    changed = (
        f"Changes that were put right: {len(findings)}." if findings else "Nothing was changed."
    )
    print(f"MLflow says what the ledger does. {changed}")


@app.command()
def privacy(
    node: Node,
    ref: Annotated[
        str, Argument(metavar="[REF]", help="A checkpoint that this node trained, or genesis.")
    ] = "latest",
    as_json: Json = False,
) -> None:
    """Attack a checkpoint with the node's own notes. The result stays here."""
    with showing_progress() as progress:
        leakage = api.audit_privacy(node, ref, progress=progress)
    if as_json:
        print_json(leakage.model_dump(mode="json"))
    else:
        print_leakage(leakage)


def _counts(found: "Verification") -> str:
    entries = f"{found.entries} ledger entries, " if found.entries else ""
    files = f"{found.files} files of {found.bytes / 1e6:.1f} MB"
    return f"{entries}{found.checkpoints} checkpoints and {files}"


def _print_verified(found: "Verification") -> None:
    print(f"Verified {_counts(found)}.")
    if model := found.model:
        study = f" of the study '{found.study}'" if found.study else ""
        print(f"The model is the checkpoint {model.sequence or 'genesis'}{study}, id {model.id}")
    rows = [(name, key) for name, keys in found.signers.items() for key in keys]
    if found.authority:
        print_table([("signer", "fingerprint"), ("the authority", found.authority), *rows], left=2)
