"""Finds where a name in the lessons or the library is defined, from their text and without running them."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from opperf import guide, ops
from opperf.guide import canonical, lesson_source
from opperf.guide.canonical import Global, Name

Import = tuple[Name, Name]  # a module, and the name taken from it if any


class Module(NamedTuple):
    folder: Path
    statements: dict[str, list[ast.stmt]]  # its top-level ones, by the names that they define or change
    imports: dict[str, list[Import]]


class Place(NamedTuple):
    """A module's definition of `name`, and the attributes taken from it. No module: defined elsewhere."""

    module: Name
    name: str
    attributes: Name


def _imports(node: ast.AST, package: Name) -> Iterator[tuple[str, Import]]:
    """The names that import statements anywhere in `node` bind, and what to."""
    for statement in ast.walk(node):
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                parts = tuple(alias.name.split("."))
                yield (alias.asname, (parts, ())) if alias.asname else (parts[0], (parts[:1], ()))
        elif isinstance(statement, ast.ImportFrom):
            base = package[: len(package) + 1 - statement.level] if statement.level else ()
            base += tuple(statement.module.split(".")) if statement.module else ()
            for alias in statement.names:
                yield alias.asname or alias.name, (base, (alias.name,))


@lru_cache(maxsize=1024)
def _parse(text: str, package: Name, folder: Path) -> Module:
    tree, module = ast.parse(text), Module(folder, {}, {})
    tree.body = [s for s in tree.body if not (isinstance(s, ast.If) and "__main__" in ast.unparse(s.test))]
    for statement in tree.body:
        names = set(canonical.bound(ast.Module([statement], [])))
        if not names and not isinstance(statement, ast.Import | ast.ImportFrom):
            # It changes what it uses, such as TABLE[key] = value, or CASES.append(case).
            names = {t.name[0] for t in canonical.tokens(statement, False) if isinstance(t, Global)}
        for name in names:
            module.statements.setdefault(name, []).append(statement)
    for name, target in _imports(tree, package):
        if target not in module.imports.setdefault(name, []):
            module.imports[name].append(target)
    return module


class Names:
    """The source as it is now. With `edits`, lessons edited in a notebook count in place of their files."""

    def __init__(self, edits: bool) -> None:
        self._edits = edits
        self._modules: dict[Name, Module | None] = {}

    def module(self, name: Name) -> Module | None:
        if name not in self._modules:
            self._modules[name] = self._read(name)
        return self._modules[name]

    def _read(self, name: Name) -> Module | None:
        if root := {"opperf": guide.PACKAGE, "opperf_lessons": guide.LESSONS}.get(name[0]):
            base = root.joinpath(*name[1:])
            for path, package in ((base / "__init__.py", name), (base.with_suffix(".py"), name[:-1])):
                if path.is_file():
                    return _parse(lesson_source.text(path, self._edits), package, path.parent)
        return None

    def seen_from(self, home: Name, name: Name) -> list[Place]:
        """What `name` stands for in the module `home`. The empty name stands for all that it defines."""
        module = self.module(home)
        if module is None:
            return [Place((), ".".join(home + name), ())]
        lazy = ops._HOMES if home == ("opperf", "ops") else {}  # these are imported on first use
        if not name:
            defined = [*sorted(module.statements), *sorted(lazy)]
            return [place for one in defined for place in self.seen_from(home, (one,))]
        if name[0] in lazy:
            return self.seen_from((*home, lazy[name[0]]), name)
        places = [Place(home, name[0], name[1:])] if name[0] in module.statements else []
        for origin, taken in module.imports.get(name[0], []):
            if origin != home:
                places += self.seen_from(origin, taken + name[1:])
        if not places and self.module((*home, name[0])):
            return self.seen_from((*home, name[0]), name[1:])
        return places or [Place((), ".".join(("builtins", *name)), ())]  # or it lacks its import
