"""A scripted model and a throwaway host, for an app's own tests.

    with ScriptedHost("Hello!") as host:
        assert host.create_thread().ask("Hi").text == "Hello!"

The names in `__all__` are public. docs/app-testing.md explains them, and the pytest fixture.
"""

from sessiond.testing.hosts import AsyncScriptedHost, ScriptedHost
from sessiond.testing.model import ScriptedModel, ScriptError
from sessiond.testing.script import Failure, Reasoning, Request, ToolCall

__all__ = [
    "AsyncScriptedHost",
    "Failure",
    "Reasoning",
    "Request",
    "ScriptError",
    "ScriptedHost",
    "ScriptedModel",
    "ToolCall",
]
