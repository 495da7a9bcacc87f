"""Check that studies under seeded faults end with the same weights as undisturbed ones.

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
from tests.support.pilot.faults import (
    KINDS,
    PHASES,
    Fault,
    FaultInjector,
    draw_faults,
    weights_by_study,
)
from tests.support.pilot.local_pilot import LocalPilot


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the studies with and without faults, and exit with 1 if any result differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", type=Path, required=True, help="a small one will do")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--outage", type=float, default=600, help="seconds, of one silent cut")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)

    generator, data = random.Random(args.seed), args.out / "data"
    faults = draw_faults(args.faults - 1, generator, silent_share=0.2)
    faults.insert(len(faults) // 2, Fault("cut link", "push", args.outage, silent=True))
    started = time.monotonic()
    with LocalPilot(args.out / "disturbed", heartbeat="0.5s") as disturbed:
        trial = FaultInjector(disturbed, faults, generator)
        studies = trial.run(data, args.backbone)
    between = time.monotonic()
    with LocalPilot(args.out / "undisturbed", heartbeat="0.5s") as undisturbed:
        FaultInjector(undisturbed, [], generator).run(data, args.backbone, at_least=len(studies))
    pairs = zip(weights_by_study(disturbed.run), weights_by_study(undisturbed.run), strict=True)
    equal, problems = sum(ours == theirs for ours, theirs in pairs), trial.problems()

    counts = Counter(fault[:2] for fault in trial.injected)
    print_table([("", *PHASES), *((k, *(counts[k, phase] for phase in PHASES)) for k in KINDS)])
    print(f"Silent cuts: {sum(f.silent and f.kind == 'cut link' for f in trial.injected)}")
    print(f"Longest outage: {max(fault.seconds for fault in trial.injected):.0f} s")
    print(f"Studies with all the weights of an undisturbed one: {equal} of {len(studies)}")
    print(f"Lost, doubled or done again: {len(problems)}", *problems, sep="\n")
    print(f"Time: {between - started:.0f} s, and {time.monotonic() - between:.0f} s undisturbed")
    sys.exit(equal < len(studies) or bool(problems))


if __name__ == "__main__":
    main()
