"""The embedded model's own process.

It reads its orders as one JSON line, and reports progress, then an address or an error, as JSON
lines. The server wants a key that only the daemon has. Its socket is in a private folder, or on
Windows is a loopback port. The process ends when its input closes, as when the daemon is killed.
"""

import json
import os
import shutil
import threading
from pathlib import Path
from typing import Any, BinaryIO

import xllamacpp

from sessiond.core.errors import ProviderError
from sessiond.platform import sockets
from sessiond.providers.local.fetch import fetch_model

_MAX_REPLY_TOKENS = 1024
"""Small models can ramble without end."""
_BATCH_TOKENS = 32


def main() -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Libraries print.
    parent = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, reading it would block imports.

    def report(**fields: Any) -> None:
        print(json.dumps(fields), file=reports)

    orders = json.loads(parent.readline())
    private = sockets.make_temporary_folder()
    watcher = threading.Thread(target=_leave_with_parent, args=(parent, private))
    watcher.start()
    try:
        file = fetch_model(
            orders["model"],
            Path(orders["folder"]),
            orders["offline"],
            lambda stage, done, total: report(stage=stage, done=done, total=total),
        )
        report(stage="starting", done=0, total=0)
        server = _serve(file, sockets.host_for_child(private), orders)
        report(address=server.listening_address)
    except ProviderError as error:
        report(error=error.message, hint=error.hint)
    except Exception as error:
        report(
            error=f"The embedded model {orders['model']} could not be started: {error}.",
            hint="Check that it is a model that llama.cpp supports, and the disk's free space.",
        )
    watcher.join()


def _leave_with_parent(parent: BinaryIO, private: Path) -> None:
    parent.read()
    shutil.rmtree(private, ignore_errors=True)
    os._exit(0)


def _serve(file: Path, host: str, orders: dict[str, Any]) -> Any:
    context_window = orders["context_window"]
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.hostnames = [host]
    params.api_keys = [orders["key"]]
    params.ui = False
    params.use_jinja = True
    if orders["tools"] and file.parent == Path(orders["folder"]):  # One that we converted.
        params.chat_template = Path(__file__).with_name("smollm2_tools.jinja").read_text("utf-8")
    params.n_ctx = context_window
    params.n_parallel = 1
    params.n_predict = min(_MAX_REPLY_TOKENS, context_window // 4)
    # It notices that a caller has gone only between batches, and a turn may be waiting for that.
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.cache_ram_mib = 512
    params.sampling.temp = 0.3
    # Its threads spin while they wait, so it is far slower when they must share a core.
    threads = max(1, min(8, (os.cpu_count() or 1) // 2))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
