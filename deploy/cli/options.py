"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

REF_HELP = (
    "A checkpoint's id or the start of it, genesis, a sequence of clinics such as es/en/it, or "
    "latest: the furthest accepted checkpoint of the study's own schedule."
)
_RUN = "The run folder of a simulation, or the folder of a pilot's coordinator."
_MEMBER = "The coordinator's folder, or a folder that `sponge study enroll` made."
_NOTES = "The notes: a table such as CSV, Excel or JSON Lines, a folder of texts, or - for stdin."
_TOKEN = "The token from `sponge coordinator invite`, a file that holds it, or - for stdin."
_BACKBONE = "Load the backbone from this folder, instead of the model hub."
_STUDY = "The name of the study or arm, if there are several."
_THREADS = "CPU threads for each job. By default, the number of cores, up to 4."
_MLFLOW = "The MLflow tracking server to copy the lineage to, instead of RUN/mlflow."
_ENGINE = (
    "What carries a simulation's jobs: flower, or grpc, which runs a pilot's service with a "
    "process for each clinic. Both give the same weights."
)

Run = Annotated[Path, Argument(metavar="RUN", help=_RUN)]
MemberFolder = Annotated[Path, Argument(metavar="RUN", help=_MEMBER)]
Node = Annotated[Path, Argument(metavar="NODE", help="The node's folder.")]
Notes = Annotated[Path, Argument(metavar="NOTES", help=_NOTES)]
StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study's YAML file.")]
Ref = Annotated[str, Argument(metavar="REF", help=REF_HELP)]
Token = Annotated[str, Argument(metavar="TOKEN", help=_TOKEN)]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Backbone = Annotated[str | None, Option(metavar="FOLDER", help=_BACKBONE)]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The new folder to write the model to.")]
ZipOut = Annotated[Path, Option(metavar="FILE", help="The zip archive to write.")]
RowsOut = Annotated[
    Path, Option(metavar="FILE", help="The .csv or .jsonl file to write, or - for CSV on stdout.")
]
Study = Annotated[str | None, Option(metavar="NAME", help=_STUDY)]
StudySeed = Annotated[int | None, Option(help="Use this seed instead of the study file's.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random draw.")]
Threads = Annotated[int | None, Option(help=_THREADS)]
Mlflow = Annotated[str | None, Option(metavar="URL", help=_MLFLOW)]
Engine = Annotated[str, Option(help=_ENGINE)]
