"""The most that one change may add to a month's cost."""

from collections.abc import Sequence
from typing import Self

from featcost_plugin import phrases
from featcost_plugin.config.base import Amount, parse_amount
from featcost_plugin.errors import FeatcostError
from featcost_plugin.result.cost import Totals
from featcost_plugin.result.diff import ViewChange


class Budget(Amount):
    """The limit that `--budget` sets."""

    @classmethod
    def parse(cls, given: str) -> Self:
        """Read dollars a month, such as `$1,000`, or a share, such as `10%`. Raises for anything else."""
        try:
            return cls(*parse_amount(given))
        except ValueError:
            raise FeatcostError(
                f"'{given}' is not a budget. Give dollars a month, such as 50, or a share, such as 10%."
            ) from None

    def exceeded(self, before: Totals, after: Totals, views: Sequence[ViewChange]) -> str | None:
        """Say how a change goes over the budget, or return None if it stays within it.

        A share is of the figure that the search minimises. An unknown price may be of any size.
        """
        in_rows = self.is_percent and before.objective != "monthly_usd"
        figure = "rows_per_month" if in_rows else "monthly_usd"
        unknown = [v.name for v in views if v.change != "removed" and getattr(v, f"{figure}_change") is None]
        if unknown:
            return f"The price of {phrases.listing(unknown)} is unknown, so the budget cannot be checked."
        old, new = getattr(before, figure) or 0, getattr(after, figure) or 0
        limit = old * self.number / 100 if self.is_percent else self.number
        if round(new - old - limit, 9) <= 0:
            return None
        show = (lambda rows: f"{phrases.compact(rows)} rows") if in_rows else phrases.usd
        budget = f"{self.number:g}% ({show(limit)})" if self.is_percent else show(limit)
        return f"A month's cost rises by {show(new - old)}, past the budget of {budget}."
