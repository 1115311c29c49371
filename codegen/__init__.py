"""Writes the files that follow from the OpenRPC document. Run it with `make generate`."""

from pathlib import Path

from codegen import python, reference, typescript
from sessiond.server.handlers import METHODS
from sessiond.server.openrpc import document

_ROOT = Path(__file__).parent.parent


def generated() -> dict[Path, str]:
    """What each file should hold."""
    protocol = document(METHODS)
    return {
        _ROOT / "docs/reference.md": reference.page(protocol),
        _ROOT / "clients/typescript/src/protocol.ts": typescript.module(protocol),
        _ROOT / "sessiond/client/method_traits.py": python.module(protocol),
    }
