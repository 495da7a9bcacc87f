"""Each seed's logits are kept in --out, so a run can be resumed."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.quality import tables, trials
from benchmarks.quality.trials import Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with codiesp.yaml and fleet.yaml")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--absent", default="it", help="the clinic that one chain leaves out")
    parser.add_argument("--workers", type=int, default=2, help="each takes a core and about 2 GB")
    given = parser.parse_args()
    one, fleet = given.data / "codiesp.yaml", given.data / "fleet.yaml"
    runs = {fleet: partial(trials.fleet, absent=given.absent), one: partial(trials.one_clinic)}
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        started = [
            [pool.submit(partial(trials.kept, study, seed, given.out, run)) for seed in given.seeds]
            for study, run in runs.items()
        ]
        joined, alone = ([np.load(seed.result()) for seed in own] for own in started)
    tables.print_one_clinic(Bench(one, 0, given.out), alone)
    tables.print_fleet(Bench(fleet, 0, given.out), joined, given.absent)


if __name__ == "__main__":
    main()
