"""Each seed's logits are kept in --out, so seeds can be run apart, and a run can be resumed."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.quality import tables, trials
from benchmarks.quality.trials import Bench, Found
from sponge_core.files import replacing
from sponge_core.model.hardware import using_threads


def kept(study: Path, seeds: list[int], out: Path, run: Callable[[Bench], Found]) -> tables.Seeds:
    paths = [out / f"{study.stem}-{seed}.npz" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        if not path.exists():
            found = dict(run(Bench(study, seed, out / "encodings")))
            with replacing(path) as stream:
                np.savez(stream, allow_pickle=False, **found)
    return [np.load(path) for path in paths]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with codiesp.yaml and fleet.yaml")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--absent", default="it", help="the clinic that one chain leaves out")
    parser.add_argument("--no-tables", action="store_true", help="only train")
    given = parser.parse_args()
    one, fleet = given.data / "codiesp.yaml", given.data / "fleet.yaml"
    with using_threads(1):
        alone = kept(one, given.seeds, given.out, trials.one_clinic)
        joined = kept(fleet, given.seeds, given.out, partial(trials.fleet, absent=given.absent))
    if not given.no_tables:
        tables.print_one_clinic(Bench(one, 0, given.out), alone)
        tables.print_fleet(Bench(fleet, 0, given.out), joined, given.absent)


if __name__ == "__main__":
    main()
