"""A real llama.cpp server on loopback, with SmolLM2-135M-Instruct and a template that has tools."""

import os
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

from tests.support.daemons import ROOT, clean_environment

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = """\
{%- if tools -%}
{{ '<|im_start|>system\\nTools:\\n' ~ tools | tojson ~ '<|im_end|>\\n' }}
{%- endif -%}
{%- for m in messages -%}
{{ '<|im_start|>' ~ m.role ~ '\\n' ~ (m.content or '') }}
{%- for c in m.tool_calls or [] -%}
{{ '<tool_call>\\n{"name": "' ~ c.function.name ~ '", "arguments": ' }}
{{- (c.function.arguments | tojson) ~ '}\\n</tool_call>' }}
{%- endfor -%}
{{ '<|im_end|>\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|im_start|>assistant\\n' }}{%- endif -%}"""


@contextmanager
def llama_server(folder, window):
    """Yields its base URL. The model is downloaded once, and converted into `folder`."""
    env = clean_environment(folder)
    del env["SESSIOND_OFFLINE"]
    command = [sys.executable, "-m", "tests.support.llama", str(window)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, cwd=ROOT, text=True, **pipes) as server:
        yield next(line.strip() for line in server.stdout if line.startswith("http://")) + "/v1"


def _serve(window):
    import xllamacpp

    from sessiond.config.paths import Paths
    from sessiond.providers.local.fetch import fetch_model

    params = xllamacpp.CommonParams()
    folder = Paths.from_environment().cache / "models"
    params.model.path = str(fetch_model(MODEL, folder, False, lambda *progress: None))
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        params.hostnames, params.port = ["127.0.0.1"], free.getsockname()[1]
    params.n_ctx, params.n_parallel, params.ui = window, 1, False
    params.use_jinja, params.chat_template = True, TEMPLATE
    params.sampling.temp = 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
