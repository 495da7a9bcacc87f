from hypothesis import given
from hypothesis import strategies as st

from coordinator import planner
from protocol.manifest import File
from protocol.study import Study, Submission


def names(**keys):
    study = Study(name="s", clinics={"a": {}, "b": {}, "z": {"role": "evaluate"}}, **keys)
    return ["/".join(sequence) for sequence in planner.sequences(study)]


def test_schedules_and_their_shared_start():
    assert names() == ["", "a", "a/b", "b"]
    assert names(schedule={"order": ["b", "a"]}, compare=[]) == ["", "b", "b/a"]
    assert names(schedule="ring", compare=[]) == ["", "a", "a/b", "a/b/a", "a/b/a/b"]
    assert names(schedule="local", compare=[]) == ["", "a", "b"]


@st.composite
def submissions(draw):
    trainers = draw(st.lists(st.sampled_from("abc"), min_size=1, unique=True))
    clinics = {name: {} for name in trainers} | draw(
        st.sampled_from([{}, {"z": {"role": "evaluate"}}])
    )
    orders = st.lists(st.sampled_from(trainers), min_size=1, unique=True)
    schedules = st.fixed_dictionaries(
        {"kind": st.sampled_from(["chain", "ring", "local"]), "order": orders}
    )
    compare = draw(st.lists(schedules, max_size=1))
    study = Study(name="s", clinics=clinics, schedule=draw(schedules), compare=compare)
    return Submission(
        study=study, clinics=[*clinics], titles="0" * 64, backbone="0" * 64, threads=1
    )


def play(submission, genesis, pick):
    """Finish jobs one at a time, in the order that `pick` chooses."""
    checkpoints, done = {(): genesis}, {}
    while offers := planner.ready(submission, checkpoints, done):
        offer = pick(offers)
        job = done[offer.job.id] = offer.job
        if job.kind == "train":
            sequence = (*offer.parent.sequence, job.clinic)
            assert sequence not in checkpoints
            changes = {"sequence": sequence, "inputs": File.of(str(job.seed).encode())}
            checkpoints[sequence] = offer.parent.model_copy(update=changes)
    return checkpoints, done


@given(submission=submissions(), random=st.randoms(use_true_random=True))
def test_any_order_of_finishing_gives_the_same_jobs_each_once(finished, submission, random):
    genesis, study = finished.history.genesis, submission.study
    checkpoints, jobs = play(submission, genesis, random.choice)
    assert (checkpoints, jobs) == play(submission, genesis, lambda offers: offers[0])
    assert len(jobs) == planner.job_count(study)
    assert {(job.parent, job.clinic) for job in jobs.values() if job.kind == "evaluate"} == {
        (checkpoint.id, clinic) for checkpoint in checkpoints.values() for clinic in study.clinics
    }
    assert all(job.clinic in study.trainers for job in jobs.values() if job.kind == "train")
