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
    """The named attributes, as JSON would hold them."""
    found = {name: getattr(result, name) for name in names.split()}
    return {name: list(one) if isinstance(one, tuple) else one for name, one in found.items()}


def lineage(run):
    return [fields(one, CHECKPOINT) for one in deploy.lineage(run)]


def verification(target):
    return fields(deploy.audit_verify(target), VERIFICATION)


def predictions(model, **how):
    rows = deploy.predict(model, "study/north.jsonl", split="test", top=None, **how)
    return {f"{row.id} {row.code}": row.probability for row in rows}


def metrics(model):
    return fields(deploy.evaluate(model, "study/east.jsonl"), METRICS)


def terms(model):
    rows = deploy.normalize_terms(model, list(TERMS), top=1, threshold=0)
    return [fields(row, "term code title score") for row in rows]


def status(folder):
    (study,) = deploy.Operator(folder).status()
    jobs = [fields(job, "job kind clinic checkpoint") for job in study.jobs]
    return fields(study, STATUS) | {"jobs": sorted(jobs, key=lambda job: job["job"])}


def node(folder):
    own = deploy.ClinicNode(folder)
    return {
        "fingerprint": own.fingerprint,
        "waiting": sorted([one.job, one.title, one.verdict] for one in own.review()),
        "log": own.log(),
        "record": [fields(one, "checkpoint sequence sent id text_sha256") for one in own.record()],
    }
