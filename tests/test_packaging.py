import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import ccttools
from tests.import_all_modules import import_all_modules

PACKAGE = Path(ccttools.__file__).parent


def test_every_module_imports():
    imported = {Path(module.__file__) for module in import_all_modules()}
    assert set(PACKAGE.rglob("*.py")) - imported <= {PACKAGE / "__init__.py", PACKAGE / "likelihood/jax_dispatch.py"}


def test_only_public_arviz_modules_are_imported():
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    # arviz_stats.base exports the documented array interface.
    assert {name for name in modules if name.startswith("arviz")} <= {"arviz", "arviz_stats.base"}


def test_every_public_name_resolves():
    assert all(getattr(ccttools, name).__doc__ for name in ccttools.__all__)


def test_no_modules_form_a_cycle():
    """The import contracts compare siblings, so they miss a cycle through a package's own `__init__`."""
    graph = grimp.build_graph("ccttools", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(list(PACKAGE.rglob("*.py")))
