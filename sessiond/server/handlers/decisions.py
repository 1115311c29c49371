"""decide and rail/check."""

from dataclasses import asdict

from sessiond.core.decisions import Question
from sessiond.protocol import results, views
from sessiond.protocol.decisions import Decide, Decision, RailCheck
from sessiond.runtime.tools.guardrails import judge
from sessiond.server.methods import Methods, Peer

methods = Methods()


@methods.add("decide", raises=["provider_error"])
async def decide(peer: Peer, request: Decide) -> Decision:
    """Ask a decision model for a choice, a score, or the probability that a statement holds."""
    question = Question.noul(request.question)
    if request.options:
        question = Question("choice", request.question, request.options)
    elif request.levels:
        question = Question.score(request.question, request.levels)
    decisions = peer.host.decisions.paid_by(request.identity)
    decider = decisions.decider(request.model)
    answer, usage = await decisions.ask(decider, request.state, question)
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
async def check(peer: Peer, request: RailCheck) -> results.Verdict:
    """Give the verdict that a rail would give."""
    host = peer.host
    rail = getattr(host.config.settings.rails, request.rail)
    rail = rail.model_copy(update={"model": request.model or rail.model})
    decisions = host.decisions.paid_by(request.identity)
    return views.verdict(await judge(decisions, request.rail, rail, request.state))
