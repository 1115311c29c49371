"""The start of every request: the instructions by tier, then the memory block."""

from sessiond.config.models import Model
from sessiond.config.resolve import Agent
from sessiond.config.settings import Tiers
from sessiond.core import jsontext
from sessiond.core.generations import LAYOUT, Generation, Prefix
from sessiond.core.text import fence
from sessiond.core.toolsets import Toolset
from sessiond.prompt import wording
from sessiond.prompt.dialects import DIALECTS

TIERS = {
    "stable": ("stable", "policies", "guidance", "tools", "servers"),
    "context": ("organization", "context", "thread"),
    "volatile": ("volatile",),
}
"""The sections of each tier. "tools" is the catalogue of a text dialect, and "servers" is what
MCP servers say of their tools. "thread" is a thread's own instructions."""

_AUTHORED = ("stable", "policies", "organization", "context", "thread", "volatile")
_SHAPING = {
    *("api", "tools", "images", "pdfs", "max_attachment_bytes", "timestamps"),
    *("several_system_messages", "cache_marks", "reasoning_replay", "signed_reasoning"),
    *("assistant_defaults", "call_defaults", "extra_body"),
}


def build_prefix(agent: Agent, tools: Toolset, of_thread: str = "") -> Prefix:
    """Assemble the prefix for an agent and its tools, with the sections in the order sent."""
    own, model = agent.own, agent.model
    chosen = wording.DEFAULT_INSTRUCTIONS if own.instructions is None else own.instructions
    sections = dict(Tiers(stable=chosen) if isinstance(chosen, str) else chosen)
    sections["organization"] = agent.organization
    sections["thread"] = of_thread
    sections["policies"] = "\n".join(f"- {policy.strip()}" for policy in own.policies)
    if tools.advertised and own.guidance:
        sections["guidance"] = wording.TOOL_GUIDANCE
        if wording.needs_discipline(model.id, model.profile.family):
            sections["guidance"] += f"\n\n{wording.DISCIPLINE}"
    if tools.advertised and (dialect := DIALECTS.get(own.tool_dialect)):
        sections["tools"] = wording.CATALOGUE.format(
            example=dialect.example, signatures="\n".join(map(dialect.signature, tools.advertised))
        )
    sections["servers"] = "\n\n".join(
        f"{wording.SERVER_SAYS}\n{fence('context', said, mcp_server=server)}"
        for server, said in tools.server_instructions.items()
    )
    ordered = {name: sections.get(name, "").strip() for names in TIERS.values() for name in names}
    instructions = {name: text for name, text in ordered.items() if text}
    return Prefix(model.name, tools, instructions, own.tool_dialect, _profile_digest(model), LAYOUT)


def instructions_changed(old: Prefix, new: Prefix) -> bool:
    """Whether what a person wrote differs in more than its spacing."""
    return any(
        old.instructions.get(name, "").split() != new.instructions.get(name, "").split()
        for name in _AUTHORED
    )


def system_segments(generation: Generation) -> dict[str, str]:
    sections = generation.prefix.instructions
    segments = {
        tier: "\n\n".join(sections[name] for name in names if name in sections)
        for tier, names in TIERS.items()
    }
    segments["memory"] = generation.block.text
    return {name: text for name, text in segments.items() if text}


def native_tools(prefix: Prefix) -> list[dict[str, object]]:
    return prefix.tools.advertised if prefix.dialect == "native" else []


def _profile_digest(model: Model) -> str:
    # Without defaults, so that a setting added by a later release changes no digest.
    shaping = model.profile.model_dump(include=_SHAPING, exclude_defaults=True)
    if "max_image_px" in model.configured:  # A preset's value came after digests were stored.
        shaping["max_image_px"] = model.profile.max_image_px
    return jsontext.fingerprint(shaping) if shaping else ""
