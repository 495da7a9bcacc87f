"""The planner's pure functions: which checkpoints and tasks a study has, and which are ready."""

from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from coordinator.planning import planner
from coordinator.planning.planner import Plan, StoredCheckpoint, Task
from protocol.checkpoints.manifest import FileRef
from protocol.study.job import job_seed
from protocol.study.sequences import clinics_of_turn, parents_of
from protocol.study.study import Amendment, Study, Submission
from tests.support.pilot.blanks import blank_study

GENESIS = blank_study(["a"])[1]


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
    assert Plan.of(submitted(study)).amended(hold, {}).last_checkpoints == ((("a+c", "a+b+c"),),)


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
    plan, stored, done = Plan.of(submission), {(): StoredCheckpoint.of(genesis)}, {}

    def ready():
        for average in plan.averages:
            if average not in stored and stored.keys() >= set(parents := parents_of(average)):
                stored[average] = StoredCheckpoint.of(
                    stored[parents[0]].manifest.model_copy(update={"sequence": average})
                )
        return list(planner.ready_jobs(submission, plan, stored, done))

    while offers := ready():
        offer = pick(offers)
        job, sequence = offer.job, (*offer.parent.sequence, offer.job.clinic)
        if amendment := amend(offer):
            plan = plan.amended(amendment, stored)
            continue
        done[Task(job.kind, offer.parent.sequence, job.clinic)] = job
        if job.kind == "train":
            assert sequence not in stored
            changes = {"sequence": sequence, "inputs": FileRef.of(str(job.seed).encode())}
            stored[sequence] = StoredCheckpoint.of(offer.parent.model_copy(update=changes))
    return plan, stored, done


@given(submission=submissions(), random=st.randoms(use_true_random=True))
def test_any_order_of_finishing_gives_the_same_jobs_each_once(submission, random):
    genesis, study = GENESIS, submission.study
    plan, stored, jobs = play(submission, genesis, random.choice)
    assert (plan, stored, jobs) == play(submission, genesis, lambda offers: offers[0])
    assert list(plan.tasks()) == sorted(jobs, key=list(plan.tasks()).index)
    assert {(job.parent, job.clinic) for job in jobs.values() if job.kind == "evaluate"} == {
        (checkpoint.id, clinic) for checkpoint in stored.values() for clinic in study.clinics
    }
    assert all(job.clinic in study.trainers for job in jobs.values() if job.kind == "train")


@given(submission=submissions(), random=st.randoms(use_true_random=True))
def test_amendments_lose_no_checkpoint_and_a_move_loses_no_turn(submission, random):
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

    plan, stored, done = play(submission, GENESIS, random.choice, amend)
    assert set(plan.sequences) == set(stored)
    assert set(plan.tasks()) <= set(done)
    before, after = chain(*Plan.of(submission).last_checkpoints), chain(*plan.last_checkpoints)
    for routes in zip(before, after, strict=True):
        planned, taken = (sorted(chain(*map(clinics_of_turn, route))) for route in routes)
        assert [c for c in planned if c not in skipped] == [c for c in taken if c not in skipped]


def chain_of(clinics, **keys):
    return submitted(Study(name="s", clinics={name: {} for name in clinics}, compare=[], **keys))


def ready_after_first_turn(submission, plan=None, unjudged=()):
    """Return the ready jobs by task, once clinic `a` has trained on the genesis."""
    child = GENESIS.model_copy(update={"sequence": ("a",), "inputs": FileRef.of(b"trained")})
    stored = {manifest.sequence: StoredCheckpoint.of(manifest) for manifest in (GENESIS, child)}
    finished = {Task("train", (), "a")}
    offers = planner.ready_jobs(submission, plan or Plan.of(submission), stored, finished, unjudged)
    return {Task(o.job.kind, o.parent.sequence, o.job.clinic): o for o in offers}


def test_training_comes_first_and_only_training_waits_for_judges():
    evaluations = [Task("evaluate", parent, clinic) for parent in ((), ("a",)) for clinic in "ab"]
    assert list(ready_after_first_turn(chain_of("ab"))) == [
        Task("train", ("a",), "b"),
        *evaluations,
    ]
    assert list(ready_after_first_turn(chain_of("ab"), unjudged={("a",)})) == evaluations


def test_a_seed_follows_from_the_study_the_parents_weights_and_the_clinic():
    offers = ready_after_first_turn(chain_of("ab", seed=7)).values()
    assert [o.job.seed for o in offers] == [
        job_seed(7, o.parent.weights, o.job.clinic) for o in offers
    ]
    assert len({offer.job.seed for offer in offers}) == 4


def test_a_few_judges_are_the_clinics_listed_next_and_they_score_the_parent_too():
    plan = Plan.of(chain_of("abcd", evaluations={"everywhere": [], "judges": 1}))
    assert plan.judges(("a", "b", "c", "d"), plan.clinics) == ("a",)
    evaluators = [
        "".join(task.clinic for task in plan.tasks() if task[:2] == ("evaluate", sequence))
        for sequence in plan.sequences
    ]
    assert evaluators == ["b", "abc", "bcd", "acd", "ad"]


def test_a_skipped_evaluation_is_the_only_job_that_goes():
    submission, task = chain_of("ab"), Task("evaluate", (), "b")
    offers = ready_after_first_turn(submission)
    skip = Amendment(action="skip", clinic="b", job=offers[task].job, cause="")
    plan = Plan.of(submission).amended(skip, {(): StoredCheckpoint.of(GENESIS)})
    assert offers.keys() - ready_after_first_turn(submission, plan).keys() == {task}


def test_analyses_are_asked_of_all_training_and_of_the_named_checkpoints_evaluations():
    offers = ready_after_first_turn(chain_of("ab", analyses=["genesis"]))
    assert {task[:2] for task, offer in offers.items() if offer.job.analyse} == {
        ("train", ("a",)),
        ("evaluate", ()),
    }


def test_a_clinic_does_not_wait_behind_itself():
    plan = Plan.of(chain_of("abc", schedule="ring"))
    assert plan.waiting_behind(Task("train", (), "a")) == {"b", "c"}
    assert plan.waiting_behind(Task("train", ("a", "b", "c", "a"), "b")) == {"c"}
