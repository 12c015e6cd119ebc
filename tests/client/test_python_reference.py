"""Every public name of the Python packages is explained, and has its place in the reference.

The sources are read as the manual's site reads them, so this needs neither a build nor PyTorch.
"""

import re
from pathlib import Path

import griffe
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = {"einloom": "python.md", "air": "air.md"}


def load(package, *folders):
    return griffe.load(
        package,
        search_paths=folders,
        extensions=griffe.load_extensions(ROOT / "client/python/reference_extension.py"),
        allow_inspection=False,
        docstring_parser="google",
    )


def exported(package):
    modules = [it for name, it in package.modules.items() if name[0] != "_" and not it.is_alias]
    return [module[str(name)] for module in [package, *modules] for name in module.exports]


def explained(thing, kind):
    sections = [it for it in thing.docstring.parsed if it.kind.value == kind]
    return {item.name.lstrip("*") for it in sections for item in it.value if item.description}


def gaps(thing):
    """What its docstring, or that of a member, leaves out."""
    if not thing.docstring:
        yield f"{thing.path} has no docstring"
    elif thing.is_function:
        names = {it.name for it in thing.parameters} - {"self", "cls"}
        for name in sorted(names ^ explained(thing, "parameters")):
            yield f"{thing.path}: Args and the signature differ in {name}"
        # For a getter, the summary says what it returns.
        if names and str(thing.returns) != "None" and not explained(thing, "returns"):
            yield f"{thing.path} has no Returns"
    elif thing.is_class:
        listed = explained(thing, "attributes") | explained(thing, "parameters")
        for name, member in thing.members.items():
            is_public = name == "__call__" or not name.startswith("_")
            if is_public and name not in listed and not is_enum(thing):
                yield from gaps(member)


def is_enum(thing):
    """Its docstring may explain its members in a sentence, as a family."""
    return any(str(base) == "Enum" for base in thing.bases)


@pytest.fixture(scope="module", params=PAGES)
def package(request):
    return load(request.param, ROOT / "client/python", ROOT / "od")


def test_every_public_name_argument_and_result_is_explained(package):
    assert [gap for thing in exported(package) for gap in gaps(thing)] == []


def test_the_reference_lists_each_public_name_once(package):
    page = (ROOT / "docs/reference" / PAGES[package.name]).read_text()
    listed = re.findall(r"^::: (\w+\.\S+)", page, re.MULTILINE)
    assert sorted(listed) == sorted(thing.path for thing in exported(package))


def test_each_kind_of_gap_is_noticed(tmp_path):
    (tmp_path / "sample.py").write_text('''
__all__ = ["Box"]
class Box:
    """A box."""
    size: int
    def grow(self, by, *, twice=False) -> int:
        """Grows.

        Args:
            by: How much.
        """
''')
    assert [gap for thing in exported(load("sample", tmp_path)) for gap in gaps(thing)] == [
        "sample.Box.size has no docstring",
        "sample.Box.grow: Args and the signature differ in twice",
        "sample.Box.grow has no Returns",
    ]
