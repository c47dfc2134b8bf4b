"""Hashes a module's code together with every project module that it imports, transitively."""

import ast
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple, Self

_PACKAGE_SUFFIX = ".__init__"
_DOCUMENTED_NODES = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef


class _ParsedModule(NamedTuple):
    code: str  # its syntax tree, without docstrings
    imports: set[str]


class SourceSnapshot:
    """The source of some packages at one time, so that an edit during a run changes no hash."""

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        """`sources` is keyed by module name. A package's key ends in `.__init__`."""
        self._sources = sources
        self._parsed_modules: dict[str, _ParsedModule] = {}
        self._hashes: dict[str, str] = {}

    @classmethod
    def from_packages(cls, package_directories: Iterable[Path]) -> Self:
        return cls(
            {
                ".".join(path.relative_to(root.parent).with_suffix("").parts): path.read_bytes()
                for root in package_directories
                for path in root.rglob("[!.]*.py")
            }
        )

    def hash_dependencies(self, module: str) -> str:
        """Hash the code of `find_dependencies(module)`, without comments, docstrings or layout."""
        if module not in self._hashes:
            modules = sorted(self.find_dependencies(module))
            code = "".join(name + self._parse_module(name).code for name in modules)
            self._hashes[module] = hashlib.sha256(code.encode()).hexdigest()
        return self._hashes[module]

    def find_dependencies(self, module: str) -> set[str]:
        """Return `module` and the transitive closure of its imports within the snapshot.

        Imports inside functions count. A parent package counts only if it is imported by name.
        """
        dependencies: set[str] = set()
        pending = {module}
        while pending:
            name = pending.pop()
            dependencies.add(name)
            pending |= self._parse_module(name).imports - dependencies
        return dependencies

    def _parse_module(self, module: str) -> _ParsedModule:
        if module not in self._parsed_modules:
            tree = ast.parse(self._sources[module])
            _strip_docstrings(tree)
            names = set(_find_imported_names(tree, package=module.rpartition(".")[0]))
            candidates = names | {name + _PACKAGE_SUFFIX for name in names}
            imports = candidates & self._sources.keys()
            self._parsed_modules[module] = _ParsedModule(ast.dump(tree), imports)
        return self._parsed_modules[module]


def _strip_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED_NODES) and ast.get_docstring(node) is not None:
            del node.body[0]


def _find_imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the possible module names of each import: `a` and `a.b` for `from a import b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
