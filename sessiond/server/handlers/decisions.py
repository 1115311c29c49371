"""decide and rail/check."""

from dataclasses import asdict

from sessiond.config.decisions import resolve_decider
from sessiond.core.decisions import Question
from sessiond.protocol import results, views
from sessiond.protocol.decisions import Decide, Decision, RailCheck
from sessiond.runtime.tools.guardrails import judge
from sessiond.runtime.usage.decision_calls import Deciding
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("decide", raises=["provider_error"])
async def decide(peer: Peer, wanted: Decide) -> Decision:
    """Ask a decision model for a choice, a score, or the probability that a statement holds."""
    services, question = peer.host.services, Question.noul(wanted.question)
    if wanted.options:
        question = Question("choice", wanted.question, wanted.options)
    elif wanted.levels:
        question = Question.score(wanted.question, wanted.levels)
    decider = resolve_decider(services.settings, wanted.model)
    answer, usage = await Deciding(services, wanted.identity).ask(decider, wanted.state, question)
    return Decision(
        choice=answer.choice,
        probabilities=dict(answer.probabilities),
        confidence=answer.confidence,
        noul=answer.probabilities["yes"] if question.head == "noul" else None,
        score=answer.score if question.head == "score" else None,
        calibrated=answer.calibrated,
        model=decider.name,
        usage=results.Usage(**asdict(usage)),
    )


@methods.add("rail/check")
async def check(peer: Peer, wanted: RailCheck) -> results.Verdict:
    """Give the verdict that a rail would give."""
    services = peer.host.services
    rail = getattr(services.settings.rails, wanted.rail)
    rail = rail.model_copy(update={"model": wanted.model or rail.model})
    deciding = Deciding(services, wanted.identity)
    return views.verdict(await judge(deciding, wanted.rail, rail, wanted.state))
