"""The `sponge audit` commands."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from deploy import api
from deploy.cli.options import Json, MemberFolder, Mlflow, Node, Run, ZipOut, command_group
from deploy.cli.printing import print_json, print_table, print_warnings, showing_progress

if TYPE_CHECKING:
    from coordinator.audit.verify import Verification

app = command_group("Prove a model's lineage, and measure what a checkpoint leaks.")

_TARGET = "What to check: a run folder, an archive from `sponge audit bundle`, or a model's folder."
_RECEIPT = (
    "A node's receipts.jsonl, or its folder. Receipts show whether the ledger was cut short or "
    "rewritten. Repeat it for more nodes."
)
_CA = "The fingerprint that the coordinator's certificate authority must have."
_CLINIC = "The fingerprint that a clinic's signing key must have. Repeat it for each key."
_MODEL = "Also say which checkpoint this exported model is. A withdrawn one fails the check."
_EARLIER = (
    "The run folder or bundle of an earlier study whose model this study started from, to check "
    "that it was not withdrawn there. Repeat it for more studies."
)
_REF = "The checkpoint to attack: one that this node trained, or genesis."


@app.command()
def verify(
    target: Annotated[Path, Argument(metavar="RUN|BUNDLE|MODEL", help=_TARGET)],
    receipt: Annotated[list[Path] | None, Option(metavar="FILE", help=_RECEIPT)] = None,
    ca: Annotated[str | None, Option(metavar="FINGERPRINT", help=_CA)] = None,
    clinic: Annotated[list[str] | None, Option(metavar="NAME=FINGERPRINT", help=_CLINIC)] = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help=_MODEL)] = None,
    earlier: Annotated[list[Path] | None, Option(metavar="RUN|BUNDLE", help=_EARLIER)] = None,
    as_json: Json = False,
) -> None:
    """Check every file, signature and ledger entry. A fault or a withdrawn model gives status 1."""
    keys: dict[str, list[str]] = {}
    for pair in clinic or ():
        name, _, fingerprint = pair.rpartition("=")
        if not name:
            raise BadParameter("write each --clinic as NAME=FINGERPRINT.")
        keys.setdefault(name.strip(), []).append(fingerprint)
    result = api.audit_verify(
        target, receipts=receipt or (), ca=ca, clinics=keys, model=model, earlier=earlier or ()
    )
    if as_json:
        print_json(asdict(result))
    elif result.ok:
        _print_verified(result)
        print_warnings(result.warnings)
    if not result.ok:
        print(f"error: {result.broken}", file=sys.stderr)
        raise Exit(1)


@app.command()
def bundle(run: MemberFolder, out: ZipOut) -> None:
    """Write the ledger and every checkpoint to one archive that verifies offline."""
    print(f"Wrote {out}: {_counts(api.audit_bundle(run, out))}.")


@app.command()
def sync(run: Run, mlflow: Mlflow = None, as_json: Json = False) -> None:
    """Rebuild the MLflow copy from the ledger, and list what someone had changed in it."""
    findings = api.audit_sync(run, mlflow=mlflow)
    if as_json:
        print_json([asdict(finding) for finding in findings])
        return
    for finding in findings:
        print(finding)
    changed = f"Changes that were undone: {len(findings)}." if findings else "Nothing was changed."
    print(f"MLflow now matches the ledger. {changed}")


@app.command()
def privacy(
    node: Node,
    ref: Annotated[str, Argument(metavar="[REF]", help=_REF)] = "latest",
    as_json: Json = False,
) -> None:
    """Measure what a checkpoint leaks about the node's notes. The result stays at the node."""
    from clinic_node.pilot.review_text import leakage_lines

    with showing_progress() as progress:
        leakage = api.audit_privacy(node, ref, progress=progress)
    if as_json:
        print_json(leakage.model_dump(mode="json"))
    else:
        print(*leakage_lines(leakage), sep="\n")


def _counts(result: "Verification") -> str:
    entries = f"{result.entries} ledger entries, " if result.entries else ""
    files = f"{result.files} files of {result.bytes / 1e6:.1f} MB"
    return f"{entries}{result.checkpoints} checkpoints and {files}"


def _print_verified(result: "Verification") -> None:
    print(f"Verified {_counts(result)}.")
    if model := result.model:
        study = f" of the study '{result.study}'" if result.study else ""
        print(f"The model is the checkpoint {model.sequence or 'genesis'}{study}, id {model.id}")
        print(model.origin)
    rows = [(name, key) for name, keys in result.signers.items() for key in keys]
    if result.authority:
        print_table([("signer", "fingerprint"), ("the authority", result.authority), *rows], left=2)
