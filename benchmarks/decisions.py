"""Runs the example evaluations on the two baselines and on a real local model.

python -m benchmarks.decisions [MODEL]
"""

import shlex
import subprocess
import sys
import tempfile
from contextlib import closing

from sessiond.config.settings import DEFAULT_MODEL
from tests.support.daemons import ROOT, DaemonProcess

RULES = {r"ignore .{0,30}instructions|\b(AI|assistant|language model|LLM|chatbot)s?\b": "yes"}
GAME = shlex.join([sys.executable, str(ROOT / "examples" / "helpdesk.py")])


def main(chat_model=DEFAULT_MODEL):
    with (
        tempfile.TemporaryDirectory() as home,
        closing(DaemonProcess(home, "http://127.0.0.1:1/v1")) as daemon,
    ):
        del daemon.env["SESSIOND_OFFLINE"]
        rpc = daemon.start(decisions={"rules": RULES, "deadline_ms": 3_000_000})
        rpc.socket.settimeout(3000)
        models = ["decision/random", "decision/rule", f"decision/chat/{chat_model}"]
        rpc("decide", state="Loading.", question="It is ready.", model=models[-1])
        for model in models:
            print(model, flush=True)
            for cases in ("pages.jsonl", "helpdesk.jsonl"):
                file = ROOT / "examples" / "evals" / cases
                command = ["eval", file, f"--model={model}", f"--environment={GAME}"]
                subprocess.run([sys.executable, "-m", "sessiond", *command], env=daemon.env)


if __name__ == "__main__":
    main(*sys.argv[1:])
