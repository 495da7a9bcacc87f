"""The public Python API, which users import as `sponge`.

Each name is imported when it is first used, so that `sponge --help` loads no heavy library. Type
checkers follow the imports below. Python never runs them, but reads from them where each name is.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clinic_node.pilot.folder import clear_cache as clear_cache
    from clinic_node.pilot.hospital import audit_privacy as audit_privacy
    from coordinator.admin import Coordinator as Coordinator
    from coordinator.workflows import audit_bundle as audit_bundle
    from coordinator.workflows import audit_sync as audit_sync
    from coordinator.workflows import lineage as lineage
    from coordinator.workflows import report as report
    from coordinator.workflows import ui as ui
    from deploy.api.audit import audit_verify as audit_verify
    from deploy.api.node import ClinicNode as ClinicNode
    from deploy.api.operator import Operator as Operator
    from deploy.errors import BAD_INPUT as BAD_INPUT
    from deploy.errors import FAILED_RUN as FAILED_RUN
    from deploy.exported_model import export as export
    from deploy.simulation.forecast import dry_run as dry_run
    from deploy.simulation.simulate import demo as demo
    from deploy.simulation.simulate import simulate as simulate
    from sponge_core.data.check import check_data as check_data
    from sponge_core.data.importers.importer import import_data as import_data
    from sponge_core.data.partition_folder import partition as partition
    from sponge_core.data.synthetic import synthesize as synthesize
    from sponge_core.inference.explanations.workflow import explain as explain
    from sponge_core.inference.predictor import evaluate as evaluate
    from sponge_core.inference.predictor import predict as predict
    from sponge_core.model.heads.base import Head as Head
    from sponge_core.model.methods import Method as Method
    from sponge_core.model.settings import ModelSettings as ModelSettings
    from sponge_core.term_normalization.workflows import compare_terms as compare_terms
    from sponge_core.term_normalization.workflows import evaluate_terms as evaluate_terms
    from sponge_core.term_normalization.workflows import normalize_terms as normalize_terms
    from sponge_core.term_normalization.workflows import train_terms as train_terms
else:
    _MODULE_OF = {
        alias.asname: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    __all__ = sorted(_MODULE_OF)

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"Sponge's API has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)
