"""Finds the run folder that holds a checkpoint of another study.

Each simulation has a registry of its own. So an exported model remembers its run folder, and two
runs remember each other when one starts from the other's model. A link is only a hint at where to
look: what counts is the ledger that is found there.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from coordinator.registry.registry import DATABASE_FILE
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.files import write_atomically

LINKS_FILE = "linked-runs.txt"


def linked_runs(folder: Path) -> list[Path]:
    """Return the paths that a model or a run folder links to, whether or not they still exist."""
    lines = _lines(folder)
    paths = (Path.home() / line[2:] if line.startswith("~/") else folder / line for line in lines)
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def add_links(folder: Path, runs: Iterable[Path]) -> None:
    """Link a model or a run folder to `runs`.

    Each gets a relative path, which holds if both folders are moved or copied together, and then an
    absolute one, which holds if only `folder` is.
    """
    here, old = folder.resolve(), _lines(folder)
    targets = [run.resolve() for run in runs if run.resolve() != here]
    added = (line for run in targets for line in (os.path.relpath(run, here), str(run)))
    if (lines := list(dict.fromkeys((*old, *added)))) != old:
        write_atomically(folder / LINKS_FILE, os.fsencode("".join(f"{line}\n" for line in lines)))


def link_both_ways(run: Path, earlier_runs: Collection[Path]) -> None:
    """Link a run folder to those that it descends from, and back, for `withdraw` to find it."""
    add_links(run, earlier_runs)
    for earlier in earlier_runs:
        with suppress(OSError):  # It may be read-only. The later run still looks for withdrawals.
            add_links(earlier, [run])


def neighbours(folder: Path) -> list[Path]:
    """Return the folder around `folder` and all that lies in it, where unlinked runs may be."""
    parent = folder.resolve().parent
    return [parent, *(Path(os.path.realpath(path)) for path in sorted(parent.glob("*")))]


def local_runs(paths: Iterable[Path]) -> list[RunFolder]:
    """Return the run folders among `paths` whose ledger is a file.

    The user has not named these folders, so no database server that they name is contacted.
    """
    runs = []
    for path in dict.fromkeys(paths):
        with suppress(OSError, RefusedError):
            run = RunFolder(path)
            if _is_readable(path / "registry" / DATABASE_FILE) and not run.settings.database:
                runs.append(run)
    return runs


class RunFinder:
    """Looks for checkpoints from the folders `near`, and then from each run that it finds."""

    def __init__(self, near: Iterable[Path]) -> None:
        self._near = list(near)

    def runs_with(self, checkpoint: str) -> list[RunFolder]:
        """Return the first linked run that has a checkpoint's manifest, or else each neighbour."""

        def having(paths: Iterable[Path]) -> list[RunFolder]:
            return local_runs(p for p in paths if _is_readable(p / "registry/files" / checkpoint))

        linked = having(path for folder in self._near for path in linked_runs(folder))
        runs = linked[:1] or having(path for folder in self._near for path in neighbours(folder))
        self._near += [run.path for run in runs]
        return runs


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _lines(folder: Path) -> list[str]:
    if not _is_readable(path := folder / LINKS_FILE):
        return []
    lines = map(str.strip, path.read_text("utf-8-sig", "surrogateescape").splitlines())
    return [line for line in lines if line and "\0" not in line]
