"""The report as one self-contained HTML page. Its script only searches, sorts and copies."""

import base64
import hashlib
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from featcost_plugin.report import charts, details, glossary, money, text, trims
from featcost_plugin.report.choices import risks
from featcost_plugin.report.owner import owner_sections
from featcost_plugin.report.standing import alarms_of, held
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Report

LONG_NAME = 24
MANY_VIEWS = 25
"""With more, a view takes one line until it is opened, and any other table of views is folded."""


def page(report: Report, *, navigation: bool = True) -> str:
    """Return the report as HTML. Without `navigation` it has no script and no links."""
    environment = Environment(
        loader=PackageLoader("featcost_plugin.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    terms: set[str] = set()  # It fills as the page is rendered, which defines them last.

    def with_terms(sentence: str) -> Markup:
        terms.update(glossary.used([sentence]))
        return _sentence(sentence, linked=navigation)

    environment.filters |= {
        "sentence": with_terms,
        "bare": _sentence,
        "anchor": _anchor,
        "breakable": _breakable,
    }
    script = (files("featcost_plugin.report") / "templates/page.js").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        report=report,
        summary=summarize(report),
        for_owner=owner_sections(report),
        trade_off=charts.saving_against_loss(report),
        risks=risks(report),
        models=report.shown_models,
        many=MANY_VIEWS,
        terms=terms,
        definitions=glossary.TERMS,
        navigation=navigation,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        alarms_of=alarms_of,
        held=held,
        in_brief=trims.in_brief,
        partly_saved=money.partly_saved,
        details=details,
        charts=charts,
    )


def framed(report: Report) -> str:
    """Return the page inside an `iframe`, for a notebook."""
    # A link within a frame's `srcdoc` would load the notebook itself.
    content = escape(page(report, navigation=False))
    return (
        f'<iframe title="featcost report" sandbox srcdoc="{content}" '
        'style="width: 100%; height: 760px; border: 0; resize: vertical"></iframe>'
    )


def _printable(value: Any) -> Any:
    """Spell out the control characters of any text that the template prints."""
    return text.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _anchor(name: str) -> str:
    """Return a name in a form that can follow the # of a URL."""
    return quote(name, safe="", errors="replace")


def _breakable(words: str) -> Markup:
    """Escape text, and let each long name wrap after an underscore."""
    safe = [str(escape(word)) for word in text.plain(words).split(" ")]
    return Markup(" ".join(word.replace("_", "_<wbr>") if len(word) > LONG_NAME else word for word in safe))


def _sentence(sentence: str, linked: bool = False) -> Markup:
    """Escape a sentence and set its code apart. If `linked`, each term leads to its definition."""
    pieces = []
    for piece, code in text.spans(sentence):
        safe = str(escape(piece))
        if code:
            safe = f"<code>{safe}</code>"
        elif linked:
            safe = glossary.PATTERN.sub(
                lambda term: f'<a class="t" href="#term-{_anchor(term[1].lower())}">{term[0]}</a>', safe
            )
        pieces.append(safe)
    return Markup("".join(pieces))
