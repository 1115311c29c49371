"""What RPC methods answer, by noun. Readers ignore fields and values that they do not know."""

# ruff: noqa: F403
from sessiond.protocol.results.agents import *
from sessiond.protocol.results.attachments import *
from sessiond.protocol.results.base import *
from sessiond.protocol.results.captures import *
from sessiond.protocol.results.daemon import *
from sessiond.protocol.results.generations import *
from sessiond.protocol.results.memories import *
from sessiond.protocol.results.models import *
from sessiond.protocol.results.providers import *
from sessiond.protocol.results.threads import *
from sessiond.protocol.results.tokens import *
from sessiond.protocol.results.tools import *
from sessiond.protocol.results.turns import *
from sessiond.protocol.results.usage import *
