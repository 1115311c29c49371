# PyInstaller's recipe for the bundle. What any frozen sessiond needs is in sessiond/freezing.

import sys
from importlib import metadata
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

BUILD_TOOLS = {"altgraph", "pip", "pyinstaller-hooks-contrib", "setuptools"}
UNUSED = [
    *("_distutils_hack", "pip", "pkg_resources", "setuptools", "tkinter"),
    "readline",  # Its library is under the GPL, and the chat has a line editor of its own.
    *("PIL._avif", "PIL._imagingft", "PIL._imagingtk"),
]

# A package's metadata holds its licence.
packages = {each.name for each in metadata.distributions()}
licences = [
    pair
    for name in sorted(packages)
    if name.replace("_", "-") not in BUILD_TOOLS
    for pair in copy_metadata(name)
]

found = Analysis(["main.py"], datas=licences, excludes=UNUSED)
# This file names the folder that a package was installed from.
datas = [each for each in found.datas if Path(each[0]).name != "direct_url.json"]
program = EXE(PYZ(found.pure), found.scripts, exclude_binaries=True, name="sessiond", upx=False)
COLLECT(program, found.binaries, datas, name="sessiond", upx=False)
