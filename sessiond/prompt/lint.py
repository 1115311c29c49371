"""Finds what in an agent's prompt is paid for and does no good, or will not work as it is set."""

import re
from collections.abc import Iterator

from sessiond.config.resolve import Agent
from sessiond.core.policies import validate_policy_quality
from sessiond.core.text import shorten
from sessiond.core.toolsets import Toolset
from sessiond.prompt.prefix import build_prefix

_LONG_CHARS = 8000
_CLOCK = re.compile(r"\b(?:today(?:'s date)? is|(?:current|the) (?:date|time) is)\b", re.IGNORECASE)


def lint(agent: Agent) -> Iterator[tuple[str, str, str]]:
    """Check an agent's prompt, and yield each warning's kind, its subject and what to do."""
    own, profile = agent.own, agent.model.profile
    for warning in validate_policy_quality(own.policies):
        yield warning.kind, shorten(warning.policy, 200), warning.advice
    for index, policy in enumerate(own.policies):
        if policy.lower().split() in (earlier.lower().split() for earlier in own.policies[:index]):
            yield "duplicate", shorten(policy, 200), "Say it once."
    sections = build_prefix(agent, Toolset()).instructions
    for name, text in sections.items():
        if _CLOCK.search(text):
            yield "clock", name, "Leave the date out: each message already carries its time."
    if (size := sum(map(len, sections.values()))) > _LONG_CHARS:
        yield "long", "instructions", f"All {size:,} characters are sent with every call. Cut them."
    if (own.mcp_servers or own.subagents) and not profile.tools and own.tool_dialect == "native":
        yield "no_tools", agent.model.name, 'It takes no native tools. Set tool_dialect = "python".'
    is_capped = any(cap is not None for _, cap in agent.spending)
    if is_capped and None in (profile.input_price, profile.output_price):
        advice = "A cap counts its calls only if the provider reports their cost. Set its prices."
        yield "unpriced", agent.model.name, advice
