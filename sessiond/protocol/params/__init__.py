"""The parameters of RPC methods, by noun. Types are strict, and an unknown name is an error."""

# ruff: noqa: F403
from sessiond.protocol.params.agents import *
from sessiond.protocol.params.attachments import *
from sessiond.protocol.params.base import *
from sessiond.protocol.params.memories import *
from sessiond.protocol.params.models import *
from sessiond.protocol.params.providers import *
from sessiond.protocol.params.threads import *
from sessiond.protocol.params.tokens import *
from sessiond.protocol.params.turns import *
from sessiond.protocol.params.usage import *
