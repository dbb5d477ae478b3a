import ast
from graphlib import TopologicalSorter
from itertools import accumulate
from pathlib import Path

import pytest

import memling
from tests.conftest import run_python

SOURCE = Path(memling.__file__).parent
PACKAGE_ORDER = (
    "errors files stats compute runs reporting corpus lm lexicon stimuli responses pretrain recall evaluate babylm "
    "ablation workflows cli"
).split()


def get_module_name(file):
    return ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def syntax_trees():
    return {get_module_name(file): ast.parse(file.read_text(encoding="utf-8")) for file in SOURCE.rglob("*.py")}


@pytest.fixture(scope="module")
def import_graph(syntax_trees):
    """The modules of memling that each module imports, including lazily and inside functions."""
    graph = {}
    for module, tree in syntax_trees.items():
        imported = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                imported |= {name if name in syntax_trees else node.module for name in names}
        graph[module] = {name for name in imported if name.partition(".")[0] == "memling"}
    return graph


def test_every_imported_module_exists(import_graph):
    assert set().union(*import_graph.values()) - import_graph.keys() == set()


def test_packages_import_only_from_earlier_packages(import_graph):
    def get_rank(module):
        """The top-level package exports the public names, so only `__main__` comes after it."""
        return [*PACKAGE_ORDER, "", "__main__"].index([*module.split("."), ""][1])

    edges = [(module, imported) for module, imports in import_graph.items() for imported in imports]
    assert [(module, imported) for module, imported in edges if get_rank(imported) > get_rank(module)] == []


def test_imports_have_no_cycle(import_graph):
    """Importing a module also runs the `__init__.py` of each of its packages that the importer is not in."""
    graph = {module: set(imports) for module, imports in import_graph.items()}
    for module, imports in import_graph.items():
        for imported in imports:
            packages = accumulate(imported.split("."), lambda package, name: f"{package}.{name}")
            graph[module] |= {package for package in packages if not f"{module}.".startswith(f"{package}.")}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


def test_help_imports_no_numerical_library():
    script = """
import contextlib, sys
from memling.cli import main
for command in (["--help"], ["pretrain", "--help"], ["recall", "code", "--help"]):
    with contextlib.suppress(SystemExit):
        main(command)
print(sorted({"numpy", "pandas", "scipy", "torch"} & sys.modules.keys()))
"""
    assert run_python("-c", script).endswith("[]\n")


def test_runner_imports_no_slow_library():
    script = """
import sys, memling.runs.job
print(sorted({"matplotlib", "numba", "openpyxl", "rich", "scipy", "torch"} & sys.modules.keys()))
"""
    assert run_python("-c", script) == "[]\n"


def test_corpus_and_lexicon_commands_do_not_import_torch(corpus, tmp_path):
    lexicon = str(tmp_path / "lexicon.json")
    commands = [
        ["corpus", "stats", str(corpus)],
        ["corpus", "count", str(corpus), "--phrase", "the dog"],
        ["stimuli", "audit", "--corpus", str(corpus)],
        ["lexicon", "learn", str(corpus), "--out", lexicon],
        ["lexicon", "shape", lexicon, str(corpus)],
    ]
    script = f"""
import sys
from memling.cli import main
for command in {commands!r}:
    try:
        main(command)
    except SystemExit as end:
        assert end.code == 0
print("torch" in sys.modules)
"""
    assert run_python("-c", script).endswith("False\n")


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(memling, name).__doc__ for name in memling.__all__)
