"""Build the price list, with the advice that needs no labels."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

from featcost_plugin.assemble.context import project_context
from featcost_plugin.assemble.inputs import history_of, prices_of, reads_of
from featcost_plugin.assemble.judgement import Judgement
from featcost_plugin.assemble.report import build_report
from featcost_plugin.assemble.unread import unread_notes
from featcost_plugin.config.options import Options
from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.code_readers import with_code_readers
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.pricing import Prices
from featcost_plugin.result import Report
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.retirement.history.advised import advised_removals
from featcost_plugin.retirement.serving import alarms
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.schedules import untrimmed_views
from featcost_plugin.selection.trims import Advice
from featcost_plugin.selection.unlabelled import unread_columns, with_unlabelled_trims
from featcost_plugin.verdict.readers import project_facts
from featcost_plugin.verdict.rules import Facts


def price_project(project: Project, options: Options, cache: bool) -> Report:
    """Price a repo's views, and name the trims and the views that nothing reads."""
    project = with_pipelines(project, options.as_of, is_advice=False)
    reads, notes = _reads_if_known(project)
    prices = prices_of(project, options, reads, cache)
    advice, trim_notes = _trims_without_labels(project, prices, None if notes else reads)
    notes = [*notes, *trim_notes, *_unread_in_a_price_list(project, prices, reads)]
    context = project_context(project, prices, options, alarms(project.catalog), notes)
    possible = ChangeCatalog(project.catalog, prices)
    return build_report(Judgement(Facts(project.catalog, ()), advice), possible, options, context)


def _reads_if_known(project: Project) -> tuple[Mapping[str, Reads], list[str]]:
    """Return each view's online reads or, if the usage source is down, none and a note."""
    try:
        return reads_of(project), []
    except FeatcostError as error:
        return {}, [f"Online reads are not priced. {error}"]


def _unread_in_a_price_list(project: Project, prices: Prices, reads: Mapping[str, Reads]) -> list[str]:
    """Return a note on the views that nothing reads. The code is searched only if the registry has some."""
    if all(map(project.catalog.readers, project.catalog.views)):
        return []
    try:
        project = with_code_readers(project)
    except FeatcostError as error:
        return [f"Views that nothing reads are not listed. {error}"]
    return unread_notes(project_facts(project, reads, datetime.now(UTC)), prices)


def _trims_without_labels(
    project: Project, prices: Prices, reads: Mapping[str, Reads] | None
) -> tuple[Advice, list[str]]:
    """Return the trims that `featcost price` can advise with no labels, and any note on why it cannot.

    `reads` is None where they are unknown.

    The history is opened, and the code searched, only where that may withdraw a trim.
    """
    now = datetime.now(UTC)
    facts = project_facts(project, reads or {}, now)
    advise = partial(
        with_unlabelled_trims,
        Advice(),
        possible=ChangeCatalog(project.catalog, prices, min_saving=project.config.min_saving),
        untrimmed=untrimmed_views(project.catalog, project.config),
        knows_all_readers=reads is not None,
    )
    if not advise(facts).trims:
        return Advice(), []
    try:
        leaving = advised_removals(history_of(project).runs())
        if reads is not None and unread_columns(facts):
            facts = project_facts(with_code_readers(project), reads, now)
    except FeatcostError as error:
        return Advice(), [f"Trims are left out. {error}"]
    return advise(facts, leaving=leaving), []
