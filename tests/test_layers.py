"""Imports flow one way, as docs/architecture.md draws it."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "textent_dist"
LAYERS = ["plumbing", "corpus", "training", "search", "model", "linking", "evaluation", "instantiations"]
LAYERS += ["update", "pipeline", "web", "cli", "__main__", "__init__"]


def imports(folder):
    """(file, the part of the package that it is in, the part that it imports)"""
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    top, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    if top == "textent_dist" and rest:
                        yield file, file.relative_to(PACKAGE).parts[0].removesuffix(".py"), rest[0]


def test_no_layer_imports_a_later_one():
    def height(part):
        return LAYERS.index(part if part in LAYERS else "plumbing")

    found = list(imports(PACKAGE))
    assert len(found) > 100
    assert [(str(file), imported) for file, part, imported in found if height(imported) > height(part)] == []


def test_the_checkout_does_not_hide_hugging_faces_kernels():
    """transformers imports that package, which wins over a folder of the same name only if this has no __init__.py."""
    assert not (PACKAGE / "kernels" / "__init__.py").exists()


def test_kernels_import_nothing_else_of_the_package():
    assert {imported for _, _, imported in imports(PACKAGE / "kernels")} == {"kernels"}
