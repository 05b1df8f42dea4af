"""The commands: each calls the library and prints. Imports are late, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featcost_plugin.cli.failures import ExplainingGroup
from featcost_plugin.cli.options import (
    FINDINGS,
    Where,
    audit_options,
    chdir_option,
    debug_option,
    dry_run_option,
    format_option,
    in_repo,
    no_cache_option,
    output_options,
    owner_option,
    pricing_options,
    yaml_option,
)
from featcost_plugin.errors import FeatcostError

if TYPE_CHECKING:
    from featcost_plugin.result import Report
    from featcost_plugin.retirement.history import History


@click.group(cls=ExplainingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@chdir_option
@yaml_option
@debug_option
@click.version_option(package_name="featcost")
def main() -> None:
    """Price Feast feature views, and find the ones that are safe to stop materializing."""
    # Importing Feast makes millions of objects that live to the end. Sweeping them again and again, and once
    # more at exit, would be a third of a cached audit's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Half of that import is typeguard rewriting Feast's classes, to check definitions as people write them.
    os.environ.setdefault("TYPEGUARD_DISABLE", "1")


def _emit(report: "Report", format: str, out: Path | None, verbose: bool) -> None:
    """Print a report, and write its files if --out names a folder."""
    from featcost_plugin.report import show, write_reports

    show(report, format, verbose)
    if out:
        click.echo(f"Wrote {write_reports(report, out)}", err=True)


def _history(where: Where) -> "History":
    """Open the repo's history without loading Feast."""
    from featcost_plugin.config.load import load_config
    from featcost_plugin.registry.store_yaml import project_name
    from featcost_plugin.retirement.history import open_history

    return open_history(
        where.repo, load_config(where.repo).history, project_name(where.repo, where.store_yaml)
    )


def _print_queries(where: Where, as_of: str | None, audit: bool) -> None:
    """Print the queries that a first `price` or `audit` would send."""
    from featcost_plugin import api

    click.echo("\n\n".join(api.dry_run(where.repo, audit=audit, as_of=as_of, store_yaml=where.store_yaml)))


def _audit(
    where: Where,
    format: str,
    out: Path | None,
    verbose: bool,
    fail_on: tuple[str, ...],
    no_cache: bool,
    seeds: int | None,
    **options: Any,
) -> None:
    """Run an audit or a check and print it, even if the history cannot take it. Exit with 3 on a finding."""
    from featcost_plugin import api
    from featcost_plugin.retirement.history import UnrecordedError

    options |= {"seeds": seeds} if seeds else {}
    try:
        report = api.audit(where.repo, store_yaml=where.store_yaml, cache=not no_cache, **options)
    except UnrecordedError as unrecorded:
        try:
            _emit(unrecorded.report, format, out, verbose)
        except FeatcostError as error:  # A full disk refuses --out as well.
            click.echo(error, err=True)
        raise
    _emit(report, format, out, verbose)
    if report.passed is False or report.findings & set(fail_on):
        sys.exit(FINDINGS)


@main.command(epilog="Example: featcost demo shop --retail online_retail_ii.zip")
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--retail",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Online Retail II (.zip, .xlsx or .parquet), in place of the simulated shop.",
)
@audit_options
@in_repo
def demo(where: Where, folder: Path | None, retail: Path | None, out: Path | None, **options: Any) -> None:
    """Make DIR (featcost_demo) a Feast repo with data, apply it and audit it."""
    from featcost_plugin import api
    from featcost_plugin.demo import create_repo
    from featcost_plugin.registry.repo import apply

    repo = where.repo / (folder or "featcost_demo")
    click.echo(f"Writing {'the real' if retail else 'a simulated'} shop to {repo}", err=True)
    create_repo(repo, retail)
    click.echo("Running `feast apply`, `featcost annotate`, `feast apply` and `featcost audit`", err=True)
    with redirect_stderr(io.StringIO()):  # Feast lists every field of every view that it tags.
        apply(repo)
        api.annotate(repo)
        apply(repo)
    _audit(Where(repo), out=out or repo / "report", **options)


@main.command(epilog="Example: featcost -c feature_repo init")
@in_repo
def init(where: Where) -> None:
    """Write a commented featcost.yaml from the registry."""
    from featcost_plugin import api

    click.echo(f"Wrote {api.init(where.repo, where.store_yaml)}. Check it, then run `featcost audit`.")


@main.command(epilog="Example: featcost doctor && featcost audit")
@click.option("--as-of", metavar="TIME", help="Ignore later label rows.")
@no_cache_option
@format_option
@in_repo
def doctor(where: Where, as_of: str | None, no_cache: bool, format: str) -> None:
    """Find all that would fail or block an audit, with no training. Exits with 3 if there is any."""
    from featcost_plugin import api
    from featcost_plugin.report.diagnosis import show_diagnosis

    diagnosis = api.doctor(where.repo, as_of=as_of, cache=not no_cache, store_yaml=where.store_yaml)
    show_diagnosis(diagnosis, format)
    if not diagnosis.passed:
        sys.exit(FINDINGS)


@main.command(epilog="Example: featcost price --cost-model streaming")
@pricing_options
@no_cache_option
@dry_run_option
@output_options
@in_repo
def price(
    where: Where, format: str, out: Path | None, verbose: bool, no_cache: bool, dry_run: bool, **options: Any
) -> None:
    """Show what each view costs. Needs no labels or configuration."""
    from featcost_plugin import api

    if dry_run:
        _print_queries(where, options["as_of"], audit=False)
    else:
        prices = api.price(where.repo, cache=not no_cache, store_yaml=where.store_yaml, **options)
        _emit(prices, format, out, verbose)


@main.command(epilog="Example: featcost annotate && feast apply")
@click.option("--check", is_flag=True, help=f"Write nothing; exit with {FINDINGS} if the file is stale.")
@pricing_options
@in_repo
def annotate(where: Where, check: bool, **options: Any) -> None:
    """Write the cost annotations that `feast apply` turns into tags."""
    from featcost_plugin import api

    stale = ", ".join(api.annotate(where.repo, write=not check, store_yaml=where.store_yaml, **options))
    if not stale:
        click.echo("The annotations are up to date.")
    elif check:
        click.echo(f"The annotations of {stale} are stale. Run `featcost annotate` and commit the file.")
        sys.exit(FINDINGS)
    else:
        click.echo(f"Annotated {stale}. Commit featcost_tags.json, then run `feast apply`.")


@main.command(epilog="Example: featcost audit --out report --fail-on change")
@audit_options
@dry_run_option
@in_repo
def audit(where: Where, dry_run: bool, **options: Any) -> None:
    """Price the views, retrain without them, and say which can go."""
    if dry_run:
        _print_queries(where, options["as_of"], audit=True)
    else:
        _audit(where, **options)


@main.command(epilog="Example: featcost check customer_180d customer_favourite")
@click.argument("views", metavar="VIEW...", nargs=-1, required=True)
@audit_options
@in_repo
def check(where: Where, views: tuple[str, ...], **options: Any) -> None:
    """Confirm that exactly these views, or VIEW:COLUMNs, can go together. Exits with 3 if not."""
    _audit(where, check=views, **options)


@main.command(epilog="Example: featcost report 3 --format markdown")
@click.argument("run", type=int, required=False)
@owner_option
@output_options
@in_repo
def report(where: Where, run: int | None, owner: str | None, **output: Any) -> None:
    """Show a recorded run again, by default the latest."""
    from featcost_plugin.retirement.owners import report_of

    _emit(report_of(_history(where).load(run), owner), **output)


@main.command(epilog="Example: featcost explain customer_180d")
@click.argument("view")
@format_option
@in_repo
def explain(where: Where, view: str, format: str) -> None:
    """Give one view's verdict, price and evidence in plain words."""
    from featcost_plugin.report.explain import show_view
    from featcost_plugin.retirement.history.timeline import runs_about

    recorded = _history(where)
    latest, audited = runs_about(recorded.runs(), view)
    show_view(recorded.load(latest), view, format, recorded.load(audited) if audited else None)


@main.command(epilog="Example: featcost history --format json")
@format_option
@in_repo
def history(where: Where, format: str) -> None:
    """Show cost and verdicts over the recorded runs."""
    from featcost_plugin.report.history import show_history

    recorded = _history(where)
    show_history(recorded.runs(), format, recorded.verifications())


@main.command(epilog="Example: featcost verify churn --before old.parquet --after new.parquet")
@click.argument("model")
@click.option(
    "--before",
    metavar="FILE",
    required=True,
    help="The deployed model, or its predictions: the join keys, the labels' time and `prediction`.",
)
@click.option("--after", metavar="FILE", required=True, help="The retrained model, or its predictions.")
@format_option
@in_repo
def verify(where: Where, model: str, before: str, after: str, format: str) -> None:
    """Compare MODEL before and after retraining, under its margin. Exits with 3 if it does not pass."""
    from featcost_plugin import api
    from featcost_plugin.report.verification import show_verification

    result = api.verify(where.repo, model, before=before, after=after, store_yaml=where.store_yaml)
    show_verification(result, format)
    if not result.passed:
        sys.exit(FINDINGS)


@main.command(epilog="Example: featcost diff --budget 10% --format markdown")
@click.option("--budget", metavar="AMOUNT", help="The most that a month's cost may rise: dollars, or 10%.")
@click.option(
    "--decommissioned",
    metavar="MODEL",
    multiple=True,
    help="A model that has left featcost.yaml and is no longer deployed. Repeatable.",
)
@format_option
@in_repo
def diff(where: Where, budget: str | None, decommissioned: tuple[str, ...], format: str) -> None:
    """Price the unapplied changes to the definitions. Exits with 3 if one is unsafe or past the budget."""
    from featcost_plugin import api
    from featcost_plugin.report.diff import show_diff

    changes = api.diff(where.repo, budget=budget, decommissioned=decommissioned, store_yaml=where.store_yaml)
    show_diff(changes, format)
    if not changes.passed:
        sys.exit(FINDINGS)


@main.command(epilog="Example: featcost plan --patch | git apply")
@click.option("--patch", is_flag=True, help="Print the next step's edits, for `git apply`.")
@owner_option
@format_option
@in_repo
def plan(where: Where, patch: bool, owner: str | None, format: str) -> None:
    """Show the steps that retire each view, and how far each has got."""
    from featcost_plugin import api
    from featcost_plugin.report.plan import show_patch, show_plan

    if patch:
        show_patch(*api.patch(where.repo, where.store_yaml, owner))
    else:
        show_plan(api.plan(where.repo, where.store_yaml, owner), format)
