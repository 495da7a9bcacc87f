"""The public functions that check and import files of notes."""

from sponge_core.data.check import check_data
from sponge_core.data.importers.importer import import_data

__all__ = ["check_data", "import_data"]
