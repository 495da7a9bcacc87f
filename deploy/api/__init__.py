"""The public Python API, which users import as `sponge`.

Each name is imported when it is first used, so that `sponge --help` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clinic_node.privacy_audit import audit_privacy
    from coordinator.admin import Coordinator
    from deploy.api.audit import audit_bundle, audit_sync, audit_verify
    from deploy.api.caches import clear_cache
    from deploy.api.node import ClinicNode
    from deploy.api.operator import Operator
    from deploy.api.runs import export, lineage, report, ui
    from deploy.api.synthetic import demo, synthesize
    from deploy.errors import BAD_INPUT, FAILED_RUN
    from deploy.simulation.forecast import dry_run
    from deploy.simulation.simulate import simulate
    from sponge_core.data.partition_folder import partition
    from sponge_core.data.workflows import check_data, import_data
    from sponge_core.inference.explanations.workflow import explain
    from sponge_core.inference.workflows import evaluate, predict
    from sponge_core.model.heads.base import Head
    from sponge_core.model.methods import Method
    from sponge_core.model.settings import ModelSettings
    from sponge_core.term_normalization.workflows import (
        compare_terms,
        evaluate_terms,
        normalize_terms,
        train_terms,
    )

__all__ = [
    "BAD_INPUT",
    "FAILED_RUN",
    "ClinicNode",
    "Coordinator",
    "Head",
    "Method",
    "ModelSettings",
    "Operator",
    "audit_bundle",
    "audit_privacy",
    "audit_sync",
    "audit_verify",
    "check_data",
    "clear_cache",
    "compare_terms",
    "demo",
    "dry_run",
    "evaluate",
    "evaluate_terms",
    "explain",
    "export",
    "import_data",
    "lineage",
    "normalize_terms",
    "partition",
    "predict",
    "report",
    "simulate",
    "synthesize",
    "train_terms",
    "ui",
]

_NAMES_BY_MODULE = {
    "clinic_node.privacy_audit": ("audit_privacy",),
    "coordinator.admin": ("Coordinator",),
    "deploy.api.audit": ("audit_bundle", "audit_sync", "audit_verify"),
    "deploy.api.caches": ("clear_cache",),
    "deploy.api.node": ("ClinicNode",),
    "deploy.api.operator": ("Operator",),
    "deploy.api.runs": ("export", "lineage", "report", "ui"),
    "deploy.api.synthetic": ("demo", "synthesize"),
    "deploy.errors": ("BAD_INPUT", "FAILED_RUN"),
    "deploy.simulation.forecast": ("dry_run",),
    "deploy.simulation.simulate": ("simulate",),
    "sponge_core.data.partition_folder": ("partition",),
    "sponge_core.data.workflows": ("check_data", "import_data"),
    "sponge_core.inference.explanations.workflow": ("explain",),
    "sponge_core.inference.workflows": ("evaluate", "predict"),
    "sponge_core.model.heads.base": ("Head",),
    "sponge_core.model.methods": ("Method",),
    "sponge_core.model.settings": ("ModelSettings",),
    "sponge_core.term_normalization.workflows": (
        "compare_terms",
        "evaluate_terms",
        "normalize_terms",
        "train_terms",
    ),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"Sponge's API has no attribute '{name}'")
