"""Tells PyInstaller what sessiond loads by name or reads as a file, which it cannot see itself."""

from importlib.metadata import entry_points
from pathlib import Path

from PyInstaller.utils.hooks import collect_entry_point, copy_metadata

import sessiond
from sessiond.config.paths import shipped

_PACKAGE = Path(sessiond.__file__).parent
_NOT_AT_RUN_TIME = {"_data", "freezing", "pytest_plugin", "testing"}


def _files(folder: Path) -> list[Path]:
    found = (each for each in sorted(folder.rglob("*")) if each.is_file())
    return [each.relative_to(folder) for each in found if "__pycache__" not in each.parts]


hiddenimports = [
    "aiosqlite",
    "sqlalchemy.dialects.sqlite.aiosqlite",
    "tiktoken_ext.openai_public",
]
datas = copy_metadata("sessiond", recursive=True)

# The files are listed rather than imported, since some need an extra or another system.
for file in _files(_PACKAGE):
    parts = file.with_suffix("").parts
    if parts[0] in _NOT_AT_RUN_TIME:
        continue
    if file.suffix == ".py":
        hiddenimports.append(".".join(("sessiond", *parts)).removesuffix(".__init__"))
    else:
        datas.append((str(_PACKAGE / file), str("sessiond" / file.parent)))

for name in ("config", "migrations", "systemd"):
    for file in _files(shipped(name)):
        datas.append((str(shipped(name) / file), str(Path("sessiond/_data", name, file.parent))))

for group in entry_points().groups:
    if group.startswith("sessiond."):
        plugin_metadata, plugin_modules = collect_entry_point(group)
        datas += plugin_metadata
        hiddenimports += plugin_modules

# The schema's descriptions are read from the source of the wire models.
module_collection_mode = {"sessiond.core": "pyz+py", "sessiond.protocol": "pyz+py"}
