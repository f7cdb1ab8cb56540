"""Imports run one way."""

import ast
from pathlib import Path

import pytest

import eqsat_opt

PACKAGE = Path(eqsat_opt.__file__).parent
# Each may import only from the lines before its own.
LAYERS = """files ir
cache dialects plan_report
frontend statistics
backend
egraph
checking devices inspection legalization sharding
settings
head_start
pipeline
api
jax sweep
tools __init__"""
HEIGHTS = {name: height for height, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    return [
        (path.relative_to(PACKAGE).with_suffix("").parts, imported)
        for path in PACKAGE.rglob("*.py")
        for imported in imports_of(path)
    ]


def test_a_layer_imports_only_lower_ones(imports):
    upward = [
        (importer, imported)
        for importer, imported in imports
        if imported[0] == "eqsat_opt"
        and imported[1:2] not in ([], [importer[0]])
        and HEIGHTS[imported[1]] >= HEIGHTS[importer[0]]
    ]
    assert not upward


def test_only_the_worker_talks_to_egglog(imports):
    assert not [importer for importer, imported in imports if imported[0] == "egglog"]
    assert [
        path.name for path in PACKAGE.rglob("*.py") if '"egglog.bindings"' in path.read_text("utf-8")
    ] == ["worker.py"]
