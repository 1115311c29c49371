"""Serves the shop until it is interrupted, and writes its tasks as cases for `sessiond eval`.

python -m examples.shop FILE [SEED]
"""

import sys
import threading
from contextlib import suppress
from pathlib import Path

from examples.shop.site import Shop, serving
from examples.shop.tasks import as_cases, tasks_of

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
shop = Shop(int(sys.argv[2]) if sys.argv[2:] else 0)
with serving(shop.page) as url, suppress(KeyboardInterrupt):
    Path(sys.argv[1]).write_text(as_cases(tasks_of(shop), url), encoding="utf-8")
    print(f"The shop is at {url}", flush=True)
    threading.Event().wait()
