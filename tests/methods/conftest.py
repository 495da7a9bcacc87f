import sys
import tomllib

import pytest

from sponge_core.methods import ENTRY_POINTS, method_named
from tests.sponge_core.conftest import notes, recipe  # noqa: F401
from tests.support.manual import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The example's package, as pip would leave it, and a method that cannot be averaged."""
    site, example = tmp_path_factory.mktemp("site"), ROOT / "examples/best_token"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    methods = {"lonely": "lonely:Lonely", "broken": "lonely:Gone"}
    methods |= project["entry-points"][ENTRY_POINTS]
    (about := site / "sponge_best_token-0.1.0.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    lines = [f"[{ENTRY_POINTS}]", *(f"{name} = {place}" for name, place in methods.items())]
    (about / "entry_points.txt").write_text("\n".join(lines))
    (site / "lonely.py").write_text(
        "import deploy\nclass Lonely(deploy.Method):\n    can_be_averaged = False\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(site), str(example)])
        yield
    method_named.cache_clear()
