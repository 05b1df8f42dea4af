"""What a project's recorded runs advise, gathered once for the plan, its patch and `featcost diff`."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property

from featcost_plugin.changes import Change
from featcost_plugin.config import Config
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.advised import (
    AdvisedTrim,
    Retirements,
    advised_trims,
    newest_set_run,
    retirements_by_run,
)
from featcost_plugin.retirement.history.what_if import without_what_ifs


class RecordedEvidence:
    """A project's recorded runs, with the settings and the date by which their advice is judged now."""

    def __init__(
        self, runs: Sequence[Run], config: Config, today: date, reads: Mapping[str, Reads] | None = None
    ) -> None:
        self.runs = without_what_ifs(runs)
        self.config = config
        self.exemptions = config.exemptions(today)
        by_run = retirements_by_run(self.runs)
        self.retirements: Retirements = by_run[-1]
        self.newest_set_run = newest_set_run(self.retirements)
        self.declared_unread = config.declared_unread
        self.reads_now = reads or {}
        self.ever_retiring = {view for views in [*by_run, self.declared_unread] for view in views}
        self.trims = advised_trims(self.runs)
        self.latest_views = {view.name: view for run in self.runs[-1:] for view in run.report.views}

    def is_only_declared_unread(self, view: str) -> bool:
        """Return whether the only ground for retiring a view is its owner's word that nothing reads it."""
        if view not in self.retirements:
            return view in self.declared_unread
        is_proven = view in self.latest_views and self.latest_views[view].reason_code == "unread"
        return self.retirements[view].view.reason_code == "declared_unread" and not is_proven

    @cached_property
    def trim_with(self) -> dict[Change, AdvisedTrim]:
        """For each dropped column or slower schedule, the newest trim that advises it."""
        return {change: advised for advised in self.trims for change in advised.changes}

    @cached_property
    def unlisted_models(self) -> list[ModelResult]:
        """The latest run's models that `featcost.yaml` lacks, which may well be deployed all the same.

        A run that cannot audit a model lists no views for it, so each is as it was last audited.
        """
        audited = {model.name: model for run in self.runs for model in run.report.models if model.views}
        latest = self.runs[-1].report.models if self.runs else []
        return [audited.get(model.name, model) for model in latest if model.name not in self.config.models]
