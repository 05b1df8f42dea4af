"""Why a view has its verdict. `wording/sentences.py` holds each code's sentence and remedy."""

from dataclasses import dataclass

from featcost_plugin.errors import FeatcostError
from featcost_plugin.result.evidence import Loss

NEEDS_NO_ACTION = frozenset(
    {"exempt", "pinned", "left_out", "holds_labels", "holds_target", "label_view", "no_model", "child_stays"}
)
"""These block a view by design, or for another view's sake."""


@dataclass(frozen=True)
class Finding:
    """A stable code, and the facts that its sentence needs."""

    code: str
    model: str = ""
    view: str = ""
    column: str = ""
    segment: str = ""
    names: tuple[str, ...] = ()
    since: str = ""
    until: str = ""
    share: float = 0
    count: float = 0
    total: float = 0
    run: int = 0  # the number of a recorded run
    detail: str = ""  # a user's or another library's own words
    loss: Loss | None = None
    slowed: tuple[str, ...] = ()  # the views whose slower refresh is a part of that loss
    more: tuple["Finding", ...] = ()  # what else is wrong, or lies behind this


class DoubtError(FeatcostError):
    """A view cannot be joined, for a reason that `vouch` does not settle."""

    def __init__(self, reason: Finding) -> None:
        super().__init__(" because of ".join(finding.code for finding in (reason, *reason.more)))
        self.reason = reason
