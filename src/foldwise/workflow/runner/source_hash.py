"""Hashes of the code that each job can run. Files are read, never imported."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from foldwise.workflow.runner import paths
from foldwise.workflow.runner.import_graph import ImportGraph
from foldwise.workflow.runner.plan import PLANNED_RULES

HASHED_RULES = ("split", "blocks", *PLANNED_RULES)
"""The modules of `workflow.jobs` that have a source hash. `publish` only copies files."""
_SHARED_MODULES = ("foldwise.workflow.runner.job", "foldwise.workflow.runner.plan")
"""The modules that start every job and select its input files."""
_EXTRA_MODULES = {"blocks": ["foldwise.data.ingest.repeats"]}
"""By rule, the modules that compute the arguments of its job: here, the fold assignment."""
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn")


def list_rule_files(graph: ImportGraph, rule: str) -> list[str]:
    """Return the package's files that can affect the output of a job of `rule`."""
    return graph.list_reachable_files(
        [f"foldwise.workflow.jobs.{rule}", *_SHARED_MODULES, *_EXTRA_MODULES.get(rule, [])]
    )


def compute_source_hashes(
    estimators: Iterable[str], package_directory: Path = paths.PACKAGE_DIRECTORY
) -> dict[str, str]:
    """Return a hash by rule, and under `estimators` one of the packages of those class paths."""
    graph = ImportGraph(package_directory)

    @cache
    def hash_file(file: str) -> bytes:
        return hashlib.sha256(file.encode() + graph.read_file(file)).digest()

    library_versions = " ".join(map(version, _NUMERICAL_LIBRARIES))
    environment = library_versions.encode() + paths.get_job_script().read_bytes()
    hashes = {}
    for rule in HASHED_RULES:
        file_hashes = b"".join(map(hash_file, list_rule_files(graph, rule)))
        hashes[rule] = hashlib.sha256(environment + file_hashes).hexdigest()[:16]
    return hashes | {"estimators": _hash_packages({path.partition(".")[0] for path in estimators})}


def _hash_packages(names: set[str]) -> str:
    """Return a hash of the top-level packages `names`.

    The imports of a package outside site-packages are followed recursively.
    """
    site_directories = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")]
    digest, seen = hashlib.sha256(), {"foldwise", *sys.stdlib_module_names}
    while pending := sorted(names - seen):
        seen.add(pending[0])
        for path in _list_source_files(pending[0]):
            # a compiled extension may be gigabytes, so hash its size
            if path.suffix != ".py":
                digest.update(str(path.stat().st_size).encode())
                continue
            source = path.read_bytes()
            digest.update(source)
            if not any(map(path.is_relative_to, site_directories)):
                names = names | _find_imported_packages(source)
    return digest.hexdigest()[:16]


def _list_source_files(name: str) -> list[Path]:
    """Return the files of package `name`, or none if it is missing, which the job reports."""
    try:
        spec = find_spec(name)
    except ValueError:
        return []
    if spec is None:
        return []
    if spec.submodule_search_locations is None:
        files = [Path(spec.origin or "")]
    else:
        files = [path for root in spec.submodule_search_locations for path in Path(root).rglob("*")]
    return sorted(path for path in files if path.suffix in (".py", ".so") and path.is_file())


def _find_imported_packages(source: bytes) -> set[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return set()
    modules: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    return {module.partition(".")[0] for module in modules}
