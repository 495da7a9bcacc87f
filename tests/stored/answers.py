"""The questions whose answers, from commit ba9e523, are `expected.json` in its archive."""

import deploy

CHECKPOINT = "id parents clinic sequence method weights bytes status study"
FOUR_METRICS = "macro_ap macro_auroc micro_auroc macro_prauc"
METRICS = (
    f"{FOUR_METRICS} notes categories micro_f1 macro_f1 threshold precision_at_5 precision_at_8 "
    "calibration_error"
)
VERIFICATION = "ok broken entries checkpoints files bytes authority signers study warnings"
STATUS = "id name state jobs_done jobs_planned latest weights held unjudged withdrawn"
TERMS = ("high blood pressure", "t2dm", "Neumonía", "Gout", "bladder infection")


def fields(result, names):
    """Return the named attributes of `result`, as JSON would hold them."""
    values = {name: getattr(result, name) for name in names.split()}
    return {
        name: list(value) if isinstance(value, tuple) else value for name, value in values.items()
    }


def lineage(run):
    """Return the fields of each checkpoint of a run."""
    return [fields(checkpoint, CHECKPOINT) for checkpoint in deploy.lineage(run)]


def verification(target):
    """Return the fields of the verification of a run or a model."""
    return fields(deploy.audit_verify(target), VERIFICATION)


def predictions(model, **how):
    """Return the probability of each category for each of north's test notes."""
    rows = deploy.predict(model, "study/north.jsonl", split="test", top=None, **how)
    return {f"{row.id} {row.code}": row.probability for row in rows}


def metrics(model):
    """Return a model's metrics on east's notes."""
    return fields(deploy.evaluate(model, "study/east.jsonl"), METRICS)


def terms(model):
    """Return the best concept for each of `TERMS`."""
    rows = deploy.normalize_terms(model, list(TERMS), top=1, threshold=0)
    return [fields(row, "term code title score") for row in rows]


def status(folder):
    """Return the status of the only study in `folder`, with its jobs in a fixed order."""
    (study,) = deploy.Operator(folder).status()
    jobs = [fields(job, "job kind clinic checkpoint") for job in study.jobs]
    return fields(study, STATUS) | {"jobs": sorted(jobs, key=lambda job: job["job"])}


def node(folder):
    """Return a node's fingerprint, waiting results, egress log and training records."""
    clinic_node = deploy.ClinicNode(folder)
    return {
        "fingerprint": clinic_node.fingerprint,
        "waiting": sorted(
            [result.job, result.title, result.verdict] for result in clinic_node.review()
        ),
        "log": clinic_node.log(),
        "record": [
            fields(use, "checkpoint sequence sent id text_sha256") for use in clinic_node.record()
        ],
    }
