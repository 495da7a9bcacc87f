"""A pilot whose processes are killed and whose connections are cut ends as a calm one does."""

import random
from itertools import product

import pytest

from tests.support.direct import InProcessRun, weights_of
from tests.support.pilot.faults import KINDS, PHASES, FaultInjector, draw_faults, weights_by_study
from tests.support.pilot.local_pilot import LocalPilot

pytestmark = pytest.mark.fleet


def test_every_kind_of_fault_in_every_phase_changes_no_weight(backbone, tmp_path, forked):
    chance = random.Random(0)
    with LocalPilot(tmp_path / "pilot", heartbeat="0.3s") as rig:
        trial = FaultInjector(rig, draw_faults(12, chance, silent_share=0), chance)
        studies = trial.run(tmp_path / "data", backbone)
    assert {fault[:2] for fault in trial.injected} == set(product(KINDS, PHASES))
    assert trial.problems() == []
    calm = [InProcessRun(study, tmp_path / study.stem).finish().path for study in studies]
    assert weights_by_study(rig.run) == [weights_of(run) for run in calm]
