"""Checks that studies under seeded faults end as undisturbed ones do.

python -m benchmarks.pilot.faults --backbone FOLDER --out runs/faults
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from deploy.cli.printing import print_table
from tests.support.pilot.faults import KINDS, PHASES, Fault, Trial, draw_faults, weights_by_study
from tests.support.pilot.rig import Rig


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", type=Path, required=True, help="a small one will do")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--outage", type=float, default=600, help="seconds, of one silent cut")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)

    chance, data = random.Random(given.seed), given.out / "data"
    faults = draw_faults(given.faults - 1, chance, silent_share=0.2)
    faults.insert(len(faults) // 2, Fault("cut link", "push", given.outage, silent=True))
    started = time.monotonic()
    with Rig(given.out / "disturbed", heartbeat="0.5s") as disturbed:
        trial = Trial(disturbed, faults, chance)
        studies = trial.run(data, given.backbone)
    between = time.monotonic()
    with Rig(given.out / "undisturbed", heartbeat="0.5s") as calm:
        Trial(calm, [], chance).run(data, given.backbone, at_least=len(studies))
    pairs = zip(weights_by_study(disturbed.run), weights_by_study(calm.run), strict=True)
    equal, problems = sum(one == other for one, other in pairs), trial.problems()

    dealt = Counter(fault[:2] for fault in trial.dealt)
    print_table([("", *PHASES), *((k, *(dealt[k, phase] for phase in PHASES)) for k in KINDS)])
    print(f"Silent cuts: {sum(f.silent and f.kind == 'cut link' for f in trial.dealt)}")
    print(f"Longest outage: {max(fault.seconds for fault in trial.dealt):.0f} s")
    print(f"Studies with all the weights of an undisturbed one: {equal} of {len(studies)}")
    print(f"Lost, doubled or done again: {len(problems)}", *problems, sep="\n")
    print(f"Time: {between - started:.0f} s, and {time.monotonic() - between:.0f} s undisturbed")
    sys.exit(equal < len(studies) or bool(problems))


if __name__ == "__main__":
    main()
