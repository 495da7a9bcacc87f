from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from coordinator.planning import planner
from coordinator.planning.planner import Plan, StoredCheckpoint, Task
from protocol.checkpoints.manifest import FileRef
from protocol.study.amendments import Amendment
from protocol.study.sequences import members, parents_of
from protocol.study.study import Study, Submission


def submitted(study):
    digests = {"titles": "0" * 64, "backbone": "0" * 64}
    return Submission(study=study, clinics=[*study.clinics], threads=1, **digests)


def names(**keys):
    study = Study(name="s", clinics={"a": {}, "b": {}, "z": {"role": "evaluate"}}, **keys)
    return ["/".join(sequence) for sequence in Plan.of(submitted(study)).sequences]


def test_schedules_and_their_shared_start():
    assert names() == ["", "a", "a/b", "b"]
    assert names(schedule={"order": ["b", "a"]}, compare=[]) == ["", "b", "b/a"]
    assert names(schedule="ring", compare=[]) == ["", "a", "a/b", "a/b/a", "a/b/a/b"]
    assert names(schedule="local", compare=[]) == ["", "a", "b"]
    assert names(schedule="all_orders") == ["", "a", "a/b", "b", "b/a"]
    assert names(schedule={"kind": "all_orders", "first": "b"}, compare=[]) == ["", "b", "b/a"]
    rounds = names(schedule={"kind": "fedavg", "rounds": 2}, compare=[])
    assert rounds == ["", "a", "b", "a+b", "a+b/a", "a+b/b", "a+b/a+b"]


def test_a_round_goes_on_without_a_held_checkpoint():
    clinics = {name: {} for name in "abc"}
    study = Study(name="s", clinics=clinics, schedule={"kind": "fedavg", "rounds": 2}, compare=[])
    hold = Amendment(action="hold", clinic="b", sequence=("b",), cause="")
    assert Plan.of(submitted(study)).amended(hold, {}).routes == ((("a+c", "a+b+c"),),)


@st.composite
def submissions(draw):
    trainers = draw(st.lists(st.sampled_from("abc"), min_size=1, unique=True))
    clinics = {name: {} for name in trainers} | draw(
        st.sampled_from([{}, {"z": {"role": "evaluate"}}])
    )
    orders = st.lists(st.sampled_from(trainers), min_size=1, unique=True)
    schedules = st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["chain", "ring", "local", "all_orders", "fedavg"]),
            "order": orders,
        }
    )
    compare = draw(st.lists(schedules, max_size=1))
    study = Study(name="s", clinics=clinics, schedule=draw(schedules), compare=compare)
    return submitted(study)


def play(submission, genesis, pick, amend=lambda offer: None):
    """Finish or amend jobs one at a time, in the order that `pick` chooses."""
    plan, made, done = Plan.of(submission), {(): StoredCheckpoint.of(genesis)}, {}

    def ready():
        for average in plan.averages:
            if average not in made and made.keys() >= set(parents := parents_of(average)):
                made[average] = StoredCheckpoint.of(
                    made[parents[0]].manifest.model_copy(update={"sequence": average})
                )
        return planner.ready_jobs(submission, plan, made, done)

    while offers := ready():
        offer = pick(offers)
        job, sequence = offer.job, (*offer.parent.sequence, offer.job.clinic)
        if amendment := amend(offer):
            plan = plan.amended(amendment, made)
            continue
        done[Task(job.kind, offer.parent.sequence, job.clinic)] = job
        if job.kind == "train":
            assert sequence not in made
            changes = {"sequence": sequence, "inputs": FileRef.of(str(job.seed).encode())}
            made[sequence] = StoredCheckpoint.of(offer.parent.model_copy(update=changes))
    return plan, made, done


@given(submission=submissions(), random=st.randoms(use_true_random=True))
def test_any_order_of_finishing_gives_the_same_jobs_each_once(finished, submission, random):
    genesis, study = finished.history.genesis, submission.study
    plan, made, jobs = play(submission, genesis, random.choice)
    assert (plan, made, jobs) == play(submission, genesis, lambda offers: offers[0])
    assert list(plan.tasks()) == sorted(jobs, key=list(plan.tasks()).index)
    assert {(job.parent, job.clinic) for job in jobs.values() if job.kind == "evaluate"} == {
        (checkpoint.id, clinic) for checkpoint in made.values() for clinic in study.clinics
    }
    assert all(job.clinic in study.trainers for job in jobs.values() if job.kind == "train")


@given(submission=submissions(), random=st.randoms(use_true_random=True))
def test_amendments_lose_no_checkpoint_and_a_move_loses_no_turn(finished, submission, random):
    skipped = set()

    def amend(offer):
        job, draw = offer.job, random.random()
        if draw < 0.06:
            skipped.add(job.clinic)
            return Amendment(
                action="skip", clinic=job.clinic, job=random.choice([job, None]), cause=""
            )
        if draw < 0.3 and job.kind == "train":
            return Amendment(action="later", clinic=job.clinic, job=job, cause="")
        return None

    plan, made, done = play(submission, finished.history.genesis, random.choice, amend)
    assert set(plan.sequences) == set(made)
    assert set(plan.tasks()) <= set(done)
    before, after = (chain(*one.routes) for one in (Plan.of(submission), plan))
    for planned, taken in zip(before, after, strict=True):
        one, other = (sorted(chain(*map(members, route))) for route in (planned, taken))
        assert [c for c in one if c not in skipped] == [c for c in other if c not in skipped]
