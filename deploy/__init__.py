"""Sponge's Python API. `docs/python.md` describes it; nothing outside `__all__` is public.

Each name is imported when it is first used, so that `sponge --help` loads no library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deploy.audit import audit_bundle, audit_sync, audit_verify
    from deploy.caches import clear_cache
    from deploy.datasets import check_data, demo, import_data, synthesize
    from deploy.errors import BAD_INPUT, FAILED_RUN
    from deploy.explanations import explain
    from deploy.extending import Head, Method, ModelSettings
    from deploy.models import evaluate, predict
    from deploy.partitions import partition
    from deploy.pilot.coordinator import Coordinator
    from deploy.pilot.node import ClinicNode
    from deploy.pilot.operator import Operator
    from deploy.privacy import audit_privacy
    from deploy.runs import export, lineage, report, ui
    from deploy.simulation.forecast import dry_run
    from deploy.simulation.simulate import simulate
    from deploy.terms import compare_terms, evaluate_terms, normalize_terms, train_terms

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

_HOMES = {
    "audit": ("audit_bundle", "audit_sync", "audit_verify"),
    "caches": ("clear_cache",),
    "datasets": ("check_data", "demo", "import_data", "synthesize"),
    "errors": ("BAD_INPUT", "FAILED_RUN"),
    "explanations": ("explain",),
    "extending": ("Head", "Method", "ModelSettings"),
    "models": ("evaluate", "predict"),
    "partitions": ("partition",),
    "pilot.coordinator": ("Coordinator",),
    "pilot.node": ("ClinicNode",),
    "pilot.operator": ("Operator",),
    "privacy": ("audit_privacy",),
    "runs": ("export", "lineage", "report", "ui"),
    "simulation.forecast": ("dry_run",),
    "simulation.simulate": ("simulate",),
    "terms": ("compare_terms", "evaluate_terms", "normalize_terms", "train_terms"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"deploy.{module}"), name)
        raise AttributeError(f"module 'deploy' has no attribute '{name}'")
