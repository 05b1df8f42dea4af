"""Fill a finding's sentence in with its facts."""

from collections.abc import Callable
from typing import cast

from featcost_plugin.phrases import listing, percent_up, usd
from featcost_plugin.result.evidence import Loss, Test
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.losses import Scale, deciding_figure, margin_left, who
from featcost_plugin.wording.sentences import SENTENCES


def _slower_refresh(reason: Finding) -> str:
    """Name the slower refreshes that are a part of a finding's loss, or nothing if there are none."""
    return f"the slower refresh of {listing(reason.slowed, 3)}" if reason.slowed else ""


def _removal(reason: Finding) -> str:
    """Name the whole set whose loss a view that stays is judged by, to follow "Removing"."""
    children = f" (and so {listing(reason.names)}, computed from it)" if reason.names else ""
    plan = filter(None, ["the views to retire" * bool(reason.count), _slower_refresh(reason)])
    return " on top of ".join(filter(None, [f"it{children}", " and ".join(plan)]))


def _removal_cost(reason: Finding, loss: Loss) -> str:
    """Say what removing a view that stays would cost a model, with the interval of that loss."""
    scale = Scale.of(loss)
    interval = f"{scale.figure(loss.lower)} to {scale.figure(loss.tests.get('forward', loss.upper))}"
    return f"Removing {_removal(reason)} costs {who(loss)} {scale.amount(loss.share)} ({interval})"


def _evidence_of_need(reason: Finding, loss: Loss) -> str:
    """Quote the test that showed a view to be needed, which `detail` names, and no figure that did not."""
    scale, test = Scale.of(loss), reason.detail or ("forward" if (loss.lower or 0) > 0 else loss.decided_by)
    if test == "forward":
        return _removal_cost(reason, loss) + _what_decided(loss)
    if test == "year":
        at_least = f" (at least {scale.figure(loss.year_lower)})" * (loss.year_lower is not None)
        cost = f"{scale.amount(loss.year_share)}{at_least}"
        return f"Removing {_removal(reason)} costs {who(loss)} {cost} over the last twelve months"
    shown = loss.model_copy(update={"decided_by": test, "upper": loss.tests.get(cast(Test, test))})
    return f"Without {_removal(reason)}, {who(loss)} {deciding_figure(shown)}"


def _what_decided(loss: Loss) -> str:
    """Name the figure that decided, where that is not plain from the best estimate."""
    if loss.decided_by != "forward":
        return f", but it {deciding_figure(loss)}"
    return ", and the top of that range decides" if (loss.share or 0) < (loss.margin or 0) else ""


_PHRASES: dict[str, Callable[[Finding], str]] = {
    "names": lambda r: ", ".join(r.names),
    "listed": lambda r: listing(r.names),
    "some": lambda r: listing(r.names, 4),
    "exempt": lambda r: f"{r.view} is exempt" if r.view else "Exempt",
    "few": lambda r: ", ".join(r.names[:3]),
    "others": lambda r: " and others" * (len(r.names) > 3),
    "columns": lambda r: f"{listing(r.names)} {'are' if r.names[1:] else 'is'}",
    "them": lambda r: "them" if r.names[1:] else "it",
    "percent": lambda r: f"{max(r.share, 0.01):.0%}",
    "when": lambda r: f"from {r.since} " + (f"until {r.until}" if r.until else "on"),
    "served": lambda r: (
        f"another {r.column} than its source holds" if r.column else "values that its source has no row for"
    ),
    "feature": lambda r: f"{r.view}:{r.column}" if r.view else r.column,
    "dollars": lambda r: usd(r.total),
    "charged_for": lambda r: listing(r.names) or "its job",
    "segment": lambda r: f" in segment {r.names[0]}" if r.names else "",
    "times": lambda r: f"at least {-(-r.total // r.count):.0f} times the" if r.count else "more",
    "smaller": lambda r: ", or list only larger segments" * bool(r.segment),
    "together": lambda r: {1: "it", 2: "it and the other view to retire"}.get(
        int(r.count), f"it and the {r.count - 1} other views to retire"
    ),
    "with_slowed": lambda r: f", and with {_slower_refresh(r)}" * bool(r.slowed),
    "more_rows": lambda r: f"about {r.total:.2g} times" if r.total < 99 else "over 100 times",
}
_LOSS_PHRASES: dict[str, Callable[[Finding, Loss], str]] = {
    "who": lambda _, loss: who(loss),
    "loses": lambda _, loss: Scale.of(loss).loses(loss.share),
    "decider": lambda _, loss: deciding_figure(loss),
    "decided": lambda _, loss: _what_decided(loss),
    "needs": lambda _, loss: percent_up(loss.needs or 0),
    "costs": _removal_cost,
    "evidence": _evidence_of_need,
    "margin": lambda _, loss: margin_left(loss),
    "loses_at_most": lambda _, loss: Scale.of(loss).loses(max(loss.upper or 0, 0), "at most"),
}


class _Fields:
    """Gives `str.format_map` each phrase that a template names, worded from one finding."""

    def __init__(self, reason: Finding) -> None:
        self._reason = reason

    def __getitem__(self, name: str) -> object:
        """Return what fills a placeholder in a finding's sentence: a worded phrase, or else its own field."""
        reason = self._reason
        if reason.loss and name in _LOSS_PHRASES:
            return _LOSS_PHRASES[name](reason, reason.loss)
        return _PHRASES[name](reason) if name in _PHRASES else getattr(reason, name)


def fault_sentence(fault: Finding) -> str:
    """Word a finding that stops a whole model, under that model's name."""
    return f"{fault.model} cannot be audited: {sentence(fault)}"


def sentence(reason: Finding) -> str:
    """Word a finding: its cause, its remedy, and then whatever else is wrong."""
    parts = [template.format_map(_Fields(reason)) for template in SENTENCES[reason.code]]
    return " ".join(filter(None, [*parts, *map(sentence, reason.more)]))


def cause_of(finding: Finding) -> str:
    """Return the sentence that says what was found, without the remedy."""
    return SENTENCES[finding.code][0].format_map(_Fields(finding))
