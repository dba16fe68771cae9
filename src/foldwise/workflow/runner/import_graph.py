"""The package's static import graph: the files that importing and running a module can load.

The Snakefile builds it on every parse, so import statements are matched with regular expressions,
which is many times faster than `ast`. tests/operations/test_cache_keys.py compares the two.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from foldwise.config.families import FAMILIES

_PACKAGE = "foldwise"
_TYPE_CHECKING_BLOCK = re.compile(r"\nif TYPE_CHECKING:\n(?:(?:    .*)?\n)+")
_FROM_IMPORT = re.compile(rf"from ({_PACKAGE}[\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(rf"import ({_PACKAGE}[\w.]*)")

DYNAMIC_IMPORTS = {"foldwise.learners": [family.module for family in FAMILIES.values()]}
"""The modules that a module loads by name, with `importlib.import_module`."""


class ImportGraph:
    """The modules and assets in `package_directory`. Each is read at most once, and never run.

    Files are named by their POSIX path relative to `package_directory`.
    """

    def __init__(self, package_directory: Path) -> None:
        self._package_directory = package_directory
        self._file_by_module: dict[str, str] = {}
        self._assets_by_module: dict[str, list[str]] = {}
        self._imports_by_module: dict[str, set[str]] = {}
        self._content_by_file: dict[str, bytes] = {}
        self._index_directory("", _PACKAGE)

    def _index_directory(self, prefix: str, package: str) -> None:
        """Index the directory `prefix` recursively. An asset belongs to the nearest package."""
        with os.scandir(self._package_directory / prefix) as entries:
            for entry in entries:
                file = prefix + entry.name
                if entry.name.startswith((".", "__pycache__")) or file == "bundled":
                    continue
                if entry.is_dir():
                    is_package = Path(entry, "__init__.py").exists()
                    self._index_directory(
                        f"{file}/", _get_module_name(file) if is_package else package
                    )
                elif file.endswith(".py"):
                    self._file_by_module[_get_module_name(file)] = file
                else:
                    self._assets_by_module.setdefault(package, []).append(file)

    def read_file(self, file: str) -> bytes:
        if file not in self._content_by_file:
            self._content_by_file[file] = (self._package_directory / file).read_bytes()
        return self._content_by_file[file]

    def list_reachable_files(self, modules: Iterable[str]) -> list[str]:
        """Return the sorted source files and assets of `modules` and of all that they import."""
        reached: set[str] = set()
        pending = set(modules)
        while pending:
            module = pending.pop()
            reached.add(module)
            pending |= self.get_imports(module) - reached
        sources = [self._file_by_module[module] for module in reached]
        assets = [file for module in reached for file in self._assets_by_module.get(module, [])]
        return sorted(sources + assets)

    def get_imports(self, module: str) -> set[str]:
        """Return the package's modules that `module` can import directly, in any function.

        This includes its parent package, and excludes imports under `if TYPE_CHECKING:`.
        """
        if module not in self._imports_by_module:
            source = self.read_file(self._file_by_module[module]).decode()
            parent = module.rpartition(".")[0]
            names = {parent, *DYNAMIC_IMPORTS.get(module, []), *self._find_imported_names(source)}
            self._imports_by_module[module] = self._file_by_module.keys() & names
        return self._imports_by_module[module]

    def _find_imported_names(self, source: str) -> list[str]:
        """Return the dotted names imported in `source` that may be modules."""
        if "TYPE_CHECKING" in source:
            source = _TYPE_CHECKING_BLOCK.sub("\n", source)
        imported_names: list[str] = _PLAIN_IMPORT.findall(source)
        for module, members in _FROM_IMPORT.findall(source):
            imported_names.append(module)
            if self._file_by_module.get(module, "").endswith("__init__.py"):
                imported_names += [f"{module}.{name}" for name in re.findall(r"\w+", members)]
        return imported_names


def _get_module_name(file: str) -> str:
    dotted_path = f"{_PACKAGE}/{file}".removesuffix(".py").replace("/", ".")
    return dotted_path.removesuffix(".__init__")
