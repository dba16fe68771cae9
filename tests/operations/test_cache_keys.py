"""Each job's source hash covers the code that it can run, and no more."""

import ast
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
from operations.runs import install_startup_hook
from studies import StudyDirectory, simulate_data

from foldwise.config.families import FAMILIES
from foldwise.workflow.runner import source_hash
from foldwise.workflow.runner.import_graph import DYNAMIC_IMPORTS, ImportGraph
from foldwise.workflow.runner.paths import PACKAGE_DIRECTORY

FITTING_RULES = {"fit", "final", "permute", "curve", "transfer"}
LAZY_PACKAGES = {"foldwise", "foldwise.io"}
"""The packages whose `__getattr__` imports a public name on first use."""
IMPORT_MODULE_CALLERS = {
    *DYNAMIC_IMPORTS,
    *LAZY_PACKAGES,
    "foldwise.cli",  # no job imports it
    "foldwise.workflow.runner.job",  # loads the job's module, where the graph starts
    "foldwise.learners.estimator",  # third-party code, covered by the `estimators` hash
    "foldwise.learners.estimator_serialization",  # third-party code
}


@pytest.fixture(scope="module")
def graph():
    return ImportGraph(PACKAGE_DIRECTORY)


@pytest.fixture(scope="module")
def nodes_by_module():
    """The syntax nodes of each module, except those under a top-level `if TYPE_CHECKING:`."""
    nodes = {}
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
        if "bundled" not in parts:
            nodes[".".join(parts).removesuffix(".__init__")] = [
                node
                for statement in ast.parse(path.read_bytes()).body
                if not is_type_checking_block(statement)
                for node in ast.walk(statement)
            ]
    return nodes


def is_type_checking_block(statement):
    is_condition = isinstance(statement, ast.If) and not statement.orelse
    return is_condition and ast.unparse(statement.test) == "TYPE_CHECKING"


def list_imported_names(nodes):
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the import graph does not follow relative imports"
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def find_unhashed_files(graph, rule, loaded_files):
    prefix = f"{PACKAGE_DIRECTORY}/"
    files = {file.removeprefix(prefix) for file in loaded_files if file.startswith(prefix)}
    assert f"workflow/jobs/{rule}.py" in files
    return files - set(source_hash.list_rule_files(graph, rule))


def test_graph_has_every_import_that_ast_finds(graph, nodes_by_module):
    for module, nodes in nodes_by_module.items():
        expected = set(list_imported_names(nodes)) & nodes_by_module.keys()
        assert expected <= graph.get_imports(module), module


def test_every_dynamic_import_is_declared(nodes_by_module):
    """A new call of `import_module` needs an entry in `DYNAMIC_IMPORTS`."""
    callers = {
        module
        for module, nodes in nodes_by_module.items()
        for node in nodes
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", getattr(node.func, "attr", ""))
        in ("import_module", "__import__")
    }
    assert callers <= IMPORT_MODULE_CALLERS


def test_package_never_imports_lazy_exports(nodes_by_module):
    """The graph cannot follow them, so modules import each name from where it is defined."""
    exports = {
        f"{package}.{name}" for package in LAZY_PACKAGES for name in import_module(package).__all__
    }
    for module, nodes in nodes_by_module.items():
        assert not exports & set(list_imported_names(nodes)), module


def test_fit_hash_covers_every_learner(graph):
    learner_files = [import_module(family.module).__file__ for family in FAMILIES.values()]
    job_file = str(PACKAGE_DIRECTORY / "workflow/jobs/fit.py")
    assert not find_unhashed_files(graph, "fit", [job_file, *learner_files])


@pytest.mark.parametrize("rule", source_hash.HASHED_RULES)
def test_hash_covers_modules_that_job_module_imports(graph, rule):
    script = (
        f"import sys, foldwise.workflow.jobs.{rule}\n"
        "for module in list(sys.modules.values()): print(vars(module).get('__file__'))"
    )
    files = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert not find_unhashed_files(graph, rule, files)


def test_hash_covers_files_that_real_jobs_load(graph, tmp_path):
    table, sheet = simulate_data(n=36, p=12)
    sheet["site"] = ["a", "b", "c"] * 12
    StudyDirectory.write(tmp_path / "cohort", table.add_prefix("x", 0), sheet.add_prefix("x", 0))
    study = StudyDirectory.write(
        tmp_path,
        table,
        sheet,
        split={"scheme": "leave_group_out", "by": "site", "pairwise": True},
        models=["lda", "knn"],
        permutations=19,
        learning_curve=[0.7, 1],
        cohorts={"other": {"table": "cohort/table.tsv", "samples": "cohort/samples.tsv"}},
    )
    (tmp_path / "loaded").mkdir()
    code = f"""
        import os
        opened_files = []

        def record_open(event, arguments):
            if event == "open" and "__pycache__" not in str(arguments[0]):
                opened_files.append(arguments[0])

        def write_files_and_exit(status, exit=os._exit):
            files = [vars(module).get("__file__") for module in list(sys.modules.values())]
            with open({str(tmp_path / "loaded")!r} + "/" + sys.argv[1], "w") as log:
                print(*files, *opened_files, sep="\\n", file=log)
            exit(status)

        if sys.argv[0].endswith("job.py"):
            import atexit
            sys.addaudithook(record_open)
            atexit.register(write_files_and_exit, 0)
            os._exit = write_files_and_exit
    """
    study.run(env=install_startup_hook(tmp_path, code))

    logs = {path.name.partition("-")[0]: path for path in (tmp_path / "loaded").iterdir()}
    assert logs.keys() == {*source_hash.HASHED_RULES, "publish"} - {"blocks"}
    assert "assets/page.css" in logs["report"].read_text()
    for rule in logs.keys() - {"publish"}:
        assert not find_unhashed_files(graph, rule, logs[rule].read_text().splitlines()), rule


@pytest.mark.parametrize(
    ("file", "changed_rules", "unchanged_rules"),
    [
        ("io/tables/read.py", {"ingest", "cohort"}, {"blocks", "score", *FITTING_RULES}),
        ("data/ingest/build_samples.py", {"ingest"}, {"blocks", "score", *FITTING_RULES}),
        ("data/ingest/repeats.py", {"blocks"}, {"ingest"}),
        ("learners/knn.py", FITTING_RULES, {"ingest", "blocks", "describe"}),
        ("evaluation/biomarkers/sampler.py", {"biomarkers"}, {"evaluate", *FITTING_RULES}),
        ("evaluation/importance.py", {"score"}, {"blocks", "fit", "final"}),
        ("report/assets/page.css", {"report"}, set(source_hash.HASHED_RULES) - {"report"}),
        ("cli/run.py", set(), set(source_hash.HASHED_RULES)),
    ],
)
def test_edit_changes_only_hashes_of_dependent_rules(
    tmp_path, file, changed_rules, unchanged_rules
):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "foldwise", ignore=ignore)
    (package / file).write_text((package / file).read_text() + "\n")
    before = source_hash.compute_source_hashes([])
    after = source_hash.compute_source_hashes([], package)
    changed = {rule for rule in before if before[rule] != after[rule]}
    assert changed >= changed_rules
    assert not changed & unchanged_rules


def test_estimator_hash_covers_its_source_and_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    sources = {"my_model.py": "from my_base import Base\n", "my_base.py": "class Base: ...\n"}
    for name, source in (sources | {"unrelated.py": ""}).items():
        (tmp_path / name).write_text(source)
    history = [source_hash.compute_source_hashes(["my_model.Mine"])]
    for name in (*sources, "unrelated.py"):
        with (tmp_path / name).open("a") as file:
            file.write("edited = True\n")
        history.append(source_hash.compute_source_hashes(["my_model.Mine"]))
    assert len({hashes["estimators"] for hashes in history}) == 3
    assert history[-1] == history[-2]
    assert not {"my_model", "my_base"} & set(sys.modules)
