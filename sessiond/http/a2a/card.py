"""Describes an agent to other agents. No I/O."""

from urllib.parse import quote

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_0_3, PROTOCOL_VERSION_1_0

from sessiond.core.version import __version__
from sessiond.http.a2a.parts import INPUT_MODES, OUTPUT_MODES

_ANY_AGENT = "Answers questions and does tasks, in conversations that last."


def card_of(name: str, description: str | None, base_url: str) -> types.AgentCard:
    """Make an agent's card. It tells nothing of the agent's instructions, model or tools."""
    url, description = f"{base_url}a2a/{quote(name, safe='')}", description or _ANY_AGENT
    bearer = types.HTTPAuthSecurityScheme(
        scheme="Bearer", description="A token from `sessiond token create`."
    )
    return types.AgentCard(
        name="sessiond" if name == "default" else name,
        description=description,
        version=__version__,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in (PROTOCOL_VERSION_1_0, PROTOCOL_VERSION_0_3)
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"token": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"token": types.StringList()})],
        default_input_modes=INPUT_MODES,
        default_output_modes=OUTPUT_MODES,
        skills=[types.AgentSkill(id=name, name=name, description=description, tags=["chat"])],
    )
