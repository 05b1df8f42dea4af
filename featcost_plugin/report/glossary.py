"""The terms that reports use."""

import re
from collections.abc import Iterable

from featcost_plugin.report.blocks import Section

STANDINGS = {
    "retire": "It can go, together with the other views to retire, once the models are retrained.",
    "planned": "An earlier run confirmed its retirement, and that still stands.",
    "keep": "Removing it too would measurably hurt a model.",
    "inconclusive": "It is neither confirmed safe to retire nor shown to be needed, so it stays.",
    "blocked": "It cannot be judged, or must not be. Its reason names the cause, and any fix.",
    "unclaimed": "Nothing known reads it, but an unknown client might.",
    "unchecked": "This check did not name it, and says nothing about it.",
}
TERMS = {
    "lift": "How much better than guessing a model scores, with every view.",
    "error": "How far a model is from a perfect score, with every view.",
    "margin": "The most that a model may lose: by default 2% of its lift or 5% more error, whichever is "
    "less. You set it with `margin` in featcost.yaml.",
    "95% confidence": "Chance in the labels hides a larger loss at most one time in twenty.",
    "loss bound": "The highest estimate of what a model loses by a set of changes. It must stay under the "
    "margin.",
    "trim": "A cheaper way to run a view that stays, such as a slower refresh or fewer columns.",
    "what-if": "A run with other settings or older data than usual. It changes no plan.",
    "default rates": "List prices that stand in for your bill. They give an order of magnitude at best: "
    "set `pricing.bill` for real dollars.",
    "log loss": "How far predicted probabilities are from what happened. Lower is better.",
    "average precision": "How well a model ranks the positive cases first, from 0 to 1. Higher is better.",
    "ndcg": "How well a model puts the best results first, from 0 to 1. Higher is better.",
    "dropped": "The model is retrained without the view, so other views may take its place.",
    "shuffled": "The view's values are mixed up between rows, with no retraining. This shows what today's "
    "model leans on, and decides nothing.",
    "frozen": "The view stops being refreshed, and the deployed model goes on reading its old values.",
    "validation rows": "The earlier labels, on which sets of views are proposed before the test.",
    "test rows": "The later labels, on which the proposed sets are scored. They play no part in proposing.",
    "split gain": "The share of a tree model's improvement in training that came from the view.",
    "overfits": "The model leans on the view far more on the rows it was trained on than on new ones.",
    "basis": "How a figure was come by: measured in your stores, declared in your settings, "
    "estimated from measurements, or assumed.",
    "entity": "What a view's rows are about, such as one customer.",
}
PATTERN = re.compile(rf"(?<![\w:-])({'|'.join(map(re.escape, TERMS))})s?(?![\w-])", re.IGNORECASE)


def used_in(sections: Iterable[Section]) -> list[str]:
    """Return the definition of each term that occurs in these sections, in the glossary's order."""
    words = [
        phrase
        for section in filter(None, sections)
        for phrase in (
            *section.lines,
            *(heading for table in section.tables if table for heading in table.header),
        )
    ]
    return [*map(define, used(words))]


def used(texts: Iterable[str]) -> list[str]:
    """Return the terms that occur in these texts, in the glossary's order."""
    occurring = {term.lower() for term in PATTERN.findall("\n".join(texts))}
    return [term for term in TERMS if term in occurring]


def define(term: str) -> str:
    """Return a term's definition as one sentence."""
    meaning = (TERMS | STANDINGS)[term]
    return f"{term.capitalize()}: {meaning[0].lower()}{meaning[1:]}"
