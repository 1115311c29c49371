"""What the product imports is what it declares."""

import re
import sys
from importlib import metadata

from packaging.utils import canonicalize_name

from tests.support.daemons import ROOT
from tests.support.requirements import applies, declared

IMPORT = re.compile(
    r"(?m)^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )"
)
PROVIDED = {"sessiond", "pytest", "PyInstaller"}
"""Only pytest itself loads the plug-in."""


def test_each_library_that_is_imported_is_declared():
    files = [*(ROOT / "sessiond").rglob("*.py"), *(ROOT / "migrations").rglob("*.py")]
    files = [file for file in files if not {"windows", "__pyinstaller"} & set(file.parts)]
    imported = {a or b for file in files for a, b in IMPORT.findall(file.read_text("utf-8"))}
    libraries = imported - sys.stdlib_module_names - PROVIDED
    assert {"anyio", "certifi", "PIL"} <= libraries

    names = {canonicalize_name(each.name) for each in declared()}
    owners = {"Stemmer": ["PyStemmer"], "win32api": ["pywin32"]} | metadata.packages_distributions()
    assert not {
        library
        for library in libraries
        if not names & set(map(canonicalize_name, owners.get(library, [library])))
    }


def test_the_pinned_versions_are_within_the_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(n): v for n, _, v in (line.partition("==") for line in lines)}
    for each in filter(applies, declared()):
        assert pins[canonicalize_name(each.name)] in each.specifier, each
