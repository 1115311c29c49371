#!/usr/bin/env bash
# Puts Python and Node for Windows, sessiond's dependencies and a wine prefix in the given folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p "$1"
folder=$(realpath "$1")

if ! command -v wine >/dev/null && [ "$(id -u)" = 0 ]; then
  apt-get update -qq && apt-get install -y -qq --no-install-recommends wine wine64 binutils
fi
for program in wine micromamba ld; do
  command -v $program >/dev/null || { echo "Install $program, and run this again." >&2; exit 1; }
done

from_conda() {
  CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --platform win-64 --channel conda-forge \
    --prefix "$folder/$1" "$2"
}
[ -e "$folder/python/python.exe" ] || from_conda python python=3.11
[ -e "$folder/node/node.exe" ] || from_conda node nodejs=20

# pip would choose the dependencies of the system that it runs on. uv can choose another's.
python3 -m pip install --quiet --root-user-action ignore --upgrade --target "$folder/uv" uv
"$folder/uv/bin/uv" pip install --quiet --python python3 --link-mode copy \
  --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
  --target "$folder/python/Lib/site-packages" --constraints constraints.txt \
  --requirements pyproject.toml --extra mcp --extra acp --extra a2a --extra embeddings --extra local \
  anthropic asyncpg blockbuster hypothesis openai pytest pytest-asyncio pytest-timeout pytest-xdist trustme

export WINEPREFIX="$folder/wine" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml="
wine winecfg -v win10
ld -m i386pep --shared --entry 0 tests/windows/bcryptprimitives.def \
  -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
