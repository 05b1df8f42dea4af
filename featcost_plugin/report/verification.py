"""What `featcost verify` found, for a terminal, as Markdown or as JSON."""

from featcost_plugin.phrases import listing
from featcost_plugin.report.blocks import Alert, Block, Document, Headline, Paragraphs, TextTable
from featcost_plugin.report.output import print_as
from featcost_plugin.result.evidence import Loss
from featcost_plugin.result.verification import Verification
from featcost_plugin.wording.losses import Scale, against_margin, metric_name


def show_verification(verification: Verification, format: str) -> None:
    """Print whether the retrained model passed, its loss in each metric, and what follows for the plan."""
    scored, table = verification.scored, TextTable.of([*map(_row, verification.losses)], right=[2, 3, 4])
    compared = (
        f"{verification.after} against {verification.before}, on {scored.rows:,} label rows from "
        f"{scored.first} to {scored.last}. The bound is one-sided, at 95% confidence."
    )
    outcome = "Passed" if verification.passed else "Did not pass"
    blocks: list[Block] = [
        Headline(f"{outcome}: {against_margin(verification.worst)}."),
        Paragraphs([_consequence(verification)]),
        Alert("note", verification.notes),
        table,
        Paragraphs([compared], is_aside=True),
    ]
    print_as(format, Document(blocks), verification)


def _row(loss: Loss) -> dict[str, str]:
    """Return one loss's row in the table: its metric, its segment, its estimate, bound and margin."""
    scale = Scale.of(loss)
    figures = {"Loss": loss.share, "At most": loss.upper, "Margin": loss.margin}
    named = {"Metric": metric_name(loss), "Rows": loss.segment or "all"}
    return named | {heading: scale.cell(share) for heading, share in figures.items()}


def _consequence(verification: Verification) -> str:
    """Say what the result means for the plan, and what to do after a failure."""
    leaving, worst = listing([*verification.views, *verification.columns], 4), verification.worst
    if verification.passed:
        charged = f"This loss, and not the audit's estimate, now counts against its margin for {leaving}."
        return (
            charged if leaving else "It follows no advice of the plan, so nothing is charged to its margin."
        )
    is_unclear = worst.share is None or worst.share < (worst.margin or 0)
    remedy = "These rows are too few to tell: verify on more." if is_unclear else "Do not deploy it."
    return f"{remedy} The plan holds {leaving} until a retrained model passes." if leaving else remedy
