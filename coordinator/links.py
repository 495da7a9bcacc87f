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
    return list(dict.fromkeys(_path_of(line, folder) for line in _lines(folder)))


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
    """Return the parent of `folder` and the parent's children, where unlinked runs may be."""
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
    """Finds the runs that hold a checkpoint, from the folders `near` and each run found so far."""

    def __init__(self, near: Iterable[Path]) -> None:
        self._near = list(near)

    def runs_with(self, checkpoint: str) -> list[RunFolder]:
        """Return the runs with a checkpoint that the nearest folder links to, or else neighbours.

        There are several if a run was copied and no link tells which copy the model came from.
        """
        linked = (_linked_runs_with(folder, checkpoint) for folder in self._near)
        runs = next(filter(None, linked), None) or _runs_with(
            (path for folder in self._near for path in neighbours(folder)), checkpoint
        )
        self._near += [run.path for run in runs]
        return runs


def _linked_runs_with(folder: Path, checkpoint: str) -> list[RunFolder]:
    """Return a folder's linked runs that have a checkpoint, preferring those linked relatively.

    If both folders were copied, a relative path leads to the copy and an absolute one back.
    """
    lines = _lines(folder)
    relative = [line for line in lines if not line.startswith(("/", "~/"))]
    return _runs_with((_path_of(line, folder) for line in relative), checkpoint) or _runs_with(
        linked_runs(folder), checkpoint
    )


def _runs_with(paths: Iterable[Path], checkpoint: str) -> list[RunFolder]:
    return local_runs(path for path in paths if _is_readable(path / "registry/files" / checkpoint))


def _path_of(line: str, folder: Path) -> Path:
    path = Path.home() / line[2:] if line.startswith("~/") else folder / line
    return Path(os.path.realpath(path))


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _lines(folder: Path) -> list[str]:
    if not _is_readable(path := folder / LINKS_FILE):
        return []
    lines = map(str.strip, path.read_text("utf-8-sig", "surrogateescape").splitlines())
    return [line for line in lines if line and "\0" not in line]
