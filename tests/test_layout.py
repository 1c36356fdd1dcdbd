"""Imports run one way, and only some packages know what a task or a label is."""

import ast

import pytest

from tests.helpers import METHODS, REPOSITORY, method_class
from tta.tasks import TASKS

# A module may import from its own layer and from those before it.
LAYERS = [
    *("utils", "config", "data", "tasks", "models", "selection", "methods", "evaluation"),
    *("engine", "protocols", "report", "runs", "api", "cli"),
]
# Within a layer, the first may not import from the second.
APART = [
    ("tta.data.formats", "tta.data.benchmarks"),
    ("tta.data.formats", "tta.data.generated"),
    ("tta.data.pixels", "tta.data.formats"),
    ("tta.models.nets", "tta.models.adapters"),
    ("tta.models.io", "tta.models.adapters"),
    *(("tta.methods.common", method_class(name).__module__) for name in METHODS),
]
KNOW_TASKS = ("tta.tasks", "tta.data", "tta.models.adapters", "tta.models.io.transformers_files")
MODULES = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in (REPOSITORY / "tta").glob("*/**/*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = [(module, name) for module, tree in MODULES.items() for name in imports(tree)]


def layer_of(name):
    return LAYERS.index(name.split(".")[1])


def test_imports_run_one_way():
    own = [(module, name) for module, name in IMPORTS if name.startswith("tta.")]
    assert len(own) > 500
    assert not [(module, name) for module, name in own if layer_of(name) > layer_of(module)]


@pytest.mark.parametrize(("importer", "imported"), sorted(set(APART)))
def test_parts_do_not_import_what_is_made_of_them(importer, imported):
    names = [name for module, name in IMPORTS if module.startswith(f"{importer}.")]
    assert names and not [name for name in names if name.startswith(f"{imported}.")]


def test_only_the_command_line_imports_hydra():
    importers = {module for module, name in IMPORTS if name.partition(".")[0] == "hydra"}
    assert {module.split(".")[1] for module in importers} == {"cli"}


def test_each_file_beside_the_methods_is_a_method():
    files = {path.stem for path in (REPOSITORY / "tta/methods").glob("*.py")}
    algorithms = {method_class(name).__module__.rpartition(".")[2] for name in METHODS}
    assert files - algorithms == {"__init__", "base", "online"}


def names_a_task_or_tests_a_label(node):
    """A detector's own loss is logged as "detection", so that word counts only in a comparison."""
    if isinstance(node, ast.Compare):
        return any(repr(name) in ast.unparse(node) for name in TASKS)
    if isinstance(node, ast.Constant):
        return node.value in TASKS.keys() - {"detection"}
    is_test = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
    return is_test and any(kind in ast.unparse(node.args[1]) for kind in ("Boxes", "Category"))


def test_only_tasks_adapters_and_readers_know_tasks_and_labels():
    places = [
        f"{module}:{node.lineno}"
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if not module.startswith(KNOW_TASKS) and names_a_task_or_tests_a_label(node)
    ]
    assert not places
