"""Which of a project's own files a Python file imports."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from runner.environments.baseline import above


class Modules:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path in self._paths:
            module = path.removesuffix(".py").removesuffix("/__init__")
            for root in {"", *above(module)}:
                if not root or f"{root}/__init__.py" not in self._paths:
                    self._by_name[posixpath.relpath(module, root or ".")].append((root, path))

    def imported(self, importer: str, tree: ast.AST) -> dict[str, set[str]]:
        """By the name that each import binds."""
        found = defaultdict[str, set[str]](set)
        for bound, module in _imports(importer, tree):
            known = [(root, path) for root, path in self._by_name.get(module, ()) if path != importer]
            # Where two files have the name, one that lies around the importer comes first.
            near = [path for root, path in known if not root or importer.startswith(f"{root}/")]
            if known:
                found[bound].update(near or (path for _, path in known))
        return dict(found)


def _imports(importer: str, tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each bound name, with every module that it may come from, written as a path."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for one in node.names:
                yield one.asname or one.name.partition(".")[0], one.name.replace(".", "/")
        elif isinstance(node, ast.ImportFrom):
            package = importer.split("/")[: -node.level] if node.level else []
            source = [*package, *(node.module.split(".") if node.module else ())]
            for one in node.names:
                yield one.asname or one.name, "/".join(source)
                yield one.asname or one.name, "/".join([*source, one.name])
