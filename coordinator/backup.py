"""Backs up a coordinator's tables, files, settings and key to one zip, and restores them."""

import os
import re
import shutil
import zipfile
import zlib
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import yaml
from sqlalchemy import insert, select

from coordinator.registry.database import SCHEMA, Database
from coordinator.registry.registry import DATABASE_FILE
from coordinator.run_folder import RunFolder
from protocol.config.yaml_file import YamlFile
from protocol.errors import RefusedError
from protocol.files import (
    fsync_path,
    path_to_replace,
    temporary_folder_beside,
    write_atomically,
)

_KEY = "keys/authority.pem"
_NAMES = re.compile(
    r"run\.json|coordinator\.yaml|keys/authority\.pem"
    r"|registry/(registry\.db|(files|seals)/[0-9a-f]{64})"
)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


def write_backup(run: RunFolder, out: Path) -> None:
    """Write a backup. The server may be running, since the tables are read in one transaction."""
    run.histories()
    out = path_to_replace(out, "an earlier backup of this coordinator", partial(_is_backup_of, run))
    with temporary_folder_beside(out) as work:
        copy = RunFolder(work / "run")
        copy.mark()
        with closing(copy.registry.database) as database:
            _copy_tables(run.registry.database, database)
            # Reading the copy checks its ledger, and tells which files belong with it.
            copy.registry.files.folder = run.registry.files.folder
            digests = sorted({digest for history in copy.histories() for digest in history.files})
        archive = work / "archive"
        archive.touch(0o600)
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
            packed.write(copy.path / "registry" / DATABASE_FILE, f"registry/{DATABASE_FILE}")
            for name in ("run.json", "coordinator.yaml", _KEY):
                if (run.path / name).exists():
                    packed.write(run.path / name, name)
            for digest in digests:
                packed.write(run.registry.files.verified_path(digest), f"registry/files/{digest}")
            for seal in sorted(run.seals.glob("[0-9a-f]*")):
                packed.write(seal, f"registry/seals/{seal.name}")
        fsync_path(archive)
        archive.replace(out)


def restore_backup(archive: Path, run: RunFolder, database_url: str | None) -> None:
    """Restore into a new folder. The tables go to SQLite, or to the empty `database_url`."""
    run.require_empty()
    with temporary_folder_beside(run.path.resolve()) as work:
        copy = RunFolder(work / "run")
        _unpack(archive, copy.path)
        # The database that the backup came from may still be in use, and is never written to.
        file = copy.settings_file
        settings = YamlFile(file).content if file.exists() else {}
        if settings.pop("database", None):
            write_atomically(file, yaml.safe_dump(settings, sort_keys=False).encode(), private=True)
        with closing(copy.registry.database) as database:
            for history in copy.histories():
                copy.registry.require_sound_files(history)
            if database_url:
                with closing(Database(database_url)) as target:
                    _copy_tables(database, target)
        if database_url:
            (copy.path / "registry" / DATABASE_FILE).unlink()
            content = yaml.safe_dump(settings | {"database": database_url}, sort_keys=False)
            write_atomically(file, content.encode(), private=True)
        os.sync()
        run.path.mkdir(mode=0o700, exist_ok=True)
        # The marker comes last, so that half a restore is not taken for a run folder.
        for path in sorted(copy.path.iterdir(), key=lambda path: path.name == "run.json"):
            shutil.move(path, run.path / path.name)


def _is_backup_of(run: RunFolder, path: Path) -> bool:
    """Return whether a file is a backup with this coordinator's key, and holds nothing else."""
    # `zipfile` raises RuntimeError for an encrypted archive.
    with suppress(*_UNREADABLE, KeyError, RuntimeError), zipfile.ZipFile(path) as packed:
        return (
            _has_names_of_a_backup(packed) and packed.read(_KEY) == (run.path / _KEY).read_bytes()
        )
    return False


def _has_names_of_a_backup(packed: zipfile.ZipFile) -> bool:
    names = packed.namelist()
    return f"registry/{DATABASE_FILE}" in names and all(map(_NAMES.fullmatch, names))


def _copy_tables(source: Database, target: Database) -> None:
    target.require_unused()
    with source.transaction() as reading, target.transaction(write=True) as writing:
        for table in SCHEMA.sorted_tables:
            for rows in reading.execute(select(table)).mappings().partitions(500):
                writing.execute(insert(table), [dict(row) for row in rows])


def _unpack(archive: Path, folder: Path) -> None:
    if not archive.is_file():
        raise RefusedError(f"{archive}: there is no such file. Check the path.")
    try:
        with zipfile.ZipFile(archive) as packed:
            if not _has_names_of_a_backup(packed):
                raise zipfile.BadZipFile
            packed.extractall(folder)
    except _UNREADABLE:
        raise RefusedError(f"{archive} is damaged, or is not a backup. Use another copy.") from None
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
