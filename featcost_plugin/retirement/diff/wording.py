"""What `featcost diff` says of a change, besides its risks."""

from collections.abc import Mapping
from datetime import timedelta

from featcost_plugin import phrases
from featcost_plugin.registry.catalog import View
from featcost_plugin.registry.differences import Difference

_NOUNS = {
    "batch_source": "source",
    "parents": "source",
    "stream_source": "stream source",
    "request_columns": "request",
    "features": "column settings",
}


def detail(difference: Difference, view: View) -> str:
    """Return a few words on one field of a view that differs."""
    field, old, new = difference.path[0], difference.old, difference.new
    if field == "columns":
        kinds = {
            "adds": [name for name in new if name not in old],
            "drops": [name for name in old if name not in new],
            "retypes": [name for name, kind in old.items() if new.get(name, kind) != kind],
        }
        return ", ".join(f"{verb} {phrases.listing(names, 3)}" for verb, names in kinds.items() if names)
    if field == "ttl":
        return f"ttl from {_days(old)} to {_days(new)}"
    if field == "every":
        return f"runs {phrases.how_often(new / timedelta(days=1))}"
    if field in ("online", "offline", "enabled"):
        flag = "write_to_online_store" if (field, view.kind) == ("online", "on_demand") else field
        return f"{flag}={new}"
    return f"new {_NOUNS.get(field, field)}"


def _days(ttl: timedelta | None) -> str:
    """Format a ttl in days, such as `7d`, or as "none"."""
    return f"{phrases.count(ttl / timedelta(days=1))}d" if ttl else "none"


def not_compared(scripted: Mapping[str, str]) -> list[str]:
    """Say, for each script that featcost does not run, which definitions were left uncompared."""
    return [
        f"Not compared: {phrases.listing(sorted(name for name in scripted if scripted[name] == file))}. "
        f"{file} acts on the store as it is imported, so featcost does not run it. "
        "Move the definitions to a file of their own."
        for file in sorted({*scripted.values()})
    ]
