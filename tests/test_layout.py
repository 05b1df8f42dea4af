"""Data flows one way, and only what needs a slow library loads it."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from featcost_plugin.wording.sentences import SENTENCES

PACKAGE = Path(__file__).parents[1] / "featcost_plugin"
LAYERS = [
    {"errors", "signals", "signature", "tags", "changes", "phrases"},
    {"result"},
    {"registry"},
    {"config"},
    {"verdict", "usage"},
    {"models", "wording"},
    {"dataset"},
    {"pipelines"},
    {"pricing", "refit", "scaffold"},
    {"stores", "selection", "demo"},
    {"evidence", "verification"},
    {"report", "retirement"},
    {"assemble"},
    {"api"},
    {"cli", "__init__"},
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, f"{prefix}{alias.name}".split(".")) for alias in node.names)


def test_imports_only_point_down():
    edges = {(part, name[1]) for part, name in imports() if name[0] == "featcost_plugin" and name[1] != part}
    assert len(edges) > 40
    assert {edge for edge in edges if LAYER[edge[0]] <= LAYER[edge[1]]} == set()


def test_only_the_registry_and_the_stores_import_feast():
    assert {part for part, name in imports() if name[0] == "feast"} == {"registry", "stores"}


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import featcost_plugin.cli", {"feast", "pandas", "numpy", "pydantic"}),
        ("from featcost_plugin import audit_frame", {"feast", "lightgbm", "sklearn", "matplotlib", "libcst"}),
    ],
)
def test_slow_libraries_load_late(program, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())


def test_no_modules_import_each_other_in_a_circle():
    def module(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")

    paths = {module(path): path for path in PACKAGE.rglob("*.py")}
    graph = {
        name: {
            inner if (inner := f"{node.module}.{alias.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, path in paths.items()
    }
    assert set(TopologicalSorter(graph).static_order()) > paths.keys()


def test_every_finding_has_a_sentence_and_is_listed_in_the_manual():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    assert set(re.findall(r'Finding\(\s*"(\w+)"', source)) <= SENTENCES.keys()
    pages = ("verdicts.md", "retiring.md", "pull-requests.md")
    manual = "".join((PACKAGE.parent / "docs" / page).read_text() for page in pages)
    assert SENTENCES.keys() - set(re.findall(r"`(\w+)`", manual)) == set()
