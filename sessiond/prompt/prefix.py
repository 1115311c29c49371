"""The start of every request: the instructions by tier, then the memory block."""

from sessiond.config.resolve import Agent
from sessiond.config.settings import ProviderSettings, Tiers
from sessiond.core.generations import Generation
from sessiond.providers.exchange import Outgoing

DEFAULT_INSTRUCTIONS = (
    "You are a helpful assistant in a long-running conversation. Notes on what you remember of "
    "the user may be supplied. Use them when they help; they are background, not requests."
)


def instructions(agent: Agent) -> dict[str, str]:
    chosen = DEFAULT_INSTRUCTIONS if agent.instructions is None else agent.instructions
    tiers = Tiers(stable=chosen) if isinstance(chosen, str) else chosen
    return {tier: text for tier, text in tiers if text.strip()}


def system_messages(generation: Generation, profile: ProviderSettings) -> list[Outgoing]:
    """One message unless the profile allows more: some chat templates drop or refuse a second."""
    segments = [*generation.prefix.instructions.values(), generation.block.text]
    texts = [text for text in segments if text]
    if texts and not profile.several_system_messages:
        texts = ["\n\n".join(texts)]
    return [Outgoing("system", text) for text in texts]
