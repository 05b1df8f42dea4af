"""What `featcost doctor` says."""

from featcost_plugin.phrases import listing, plural
from featcost_plugin.report.blocks import Document, Headline, Paragraphs, Section
from featcost_plugin.report.output import print_as
from featcost_plugin.result.diagnosis import Diagnosis, Problem

_UNTRIED = (
    "Nothing was trained, so only the audit can tell whether each model beats guessing, and whether your "
    "estimator takes its columns."
)


def show_diagnosis(diagnosis: Diagnosis, format: str) -> None:
    """Print each problem with its fix, under what it would do to an audit."""
    problems = diagnosis.problems
    if diagnosis.passed:
        headline = f"Nothing would fail or block an audit of {listing(diagnosis.models)}."
    else:
        headline = f"{plural(len(problems), 'problem')} would fail or block an audit."
    sections = [
        Section(title, [describe(problem) for problem in problems if problem.effect == effect])
        for effect, title in [
            ("fails", "The audit would fail"),
            ("blocks", "These views would not be judged"),
        ]
    ]
    sections.append(Section("Suspicions, each of which costs at most its own view", diagnosis.suspicions))
    sections.append(Section("How the models would be retrained", diagnosis.notes))
    print_as(format, Document([Headline(headline), *sections, Paragraphs([_UNTRIED], True)]), diagnosis)


def describe(problem: Problem) -> str:
    """Return a problem's cause and fix, after the names of the views that it blocks."""
    return f"{listing(problem.views)}: {problem.text}" if problem.views else problem.text
