"""The report as one web page, which needs no network. Every value is escaped, and only its own script may run."""

import base64
import hashlib
import math
import os
import shlex
from datetime import datetime, timezone
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from hotloop import text
from hotloop.analysis.tables import OperatorCost
from hotloop.report.profile import verdict, words
from hotloop.report.profile.html import charts
from hotloop.report.profile.html.code import Code
from hotloop.report.profile.html.findings import cards_of
from hotloop.report.profile.html.fix_section import FixSection
from hotloop.report.profile.html.flame import flame_graph
from hotloop.report.profile.html.listing import Listings
from hotloop.report.profile.notes import notes
from hotloop.report.profile.prose import Prose, shareable
from hotloop.report.profile.summary import Summary
from hotloop.report.profile.vitals import vital_signs

_OPERATORS_BY_EACH_KEY = 60
_LONGEST_TEXT = 2000
_SMALLEST_PHASE = 0.0005
_EARLIEST, _LATEST = 86_400, 1e10  # seconds since the epoch that every system can turn into a date


def to_html(summary: Summary, fixed: FixSection | None = None) -> str:
    """Return the whole page."""
    profile, launch = summary.profile, summary.profile.launch
    code = {file: Code(lines) for file, lines in profile.program.lines.items()}
    listings = Listings(summary, code)
    script = _asset("page.js")
    program = ["python", "-m", launch.script] if launch.is_module else ["python", launch.script]
    started = datetime.fromtimestamp(min(max(launch.started, _EARLIEST), _LATEST), timezone.utc).astimezone()
    return _template(Prose(summary), _anchors(summary, listings)).render(
        summary=summary,
        fixed=fixed,
        profile=profile,
        name=os.path.basename(launch.script),
        command=shlex.join([*program, *launch.arguments]),
        started=f"{started.day} {started:%B %Y, %H:%M}",
        phases=summary.phases(_SMALLEST_PHASE),
        cards=list(cards_of(summary, code)),
        charts=charts.charts_of(profile),
        frame=charts,
        vital_signs=vital_signs(profile),
        listings=listings,
        flame=flame_graph(summary),
        operators=_leading(profile.operators.rows),
        notes=notes(summary, kept_outputs=fixed is None),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def to_iframe(summary: Summary) -> str:
    """Return the page for a notebook's output, where its style and script must keep to themselves."""
    style = "width: 100%; height: 720px; resize: vertical; border: 1px solid #8884; border-radius: 8px"
    frame = Markup('<iframe title="hotloop report" sandbox="allow-scripts" style="{}" srcdoc="{}"></iframe>')
    return str(frame.format(style, to_html(summary)))


def _anchors(summary: Summary, listings: Listings) -> dict[str, str]:
    """Return the id on the page of each place that a sentence may name."""
    places = [(finding.file, finding.focus_line) for finding in summary.findings.major]
    places += [(cost.file, cost.line) for cost in summary.profile.trend.rising]
    return {shareable(summary.place(*place)): anchor for place in places if (anchor := listings.anchor(*place))}


def _template(prose: Prose, anchors: dict[str, str]) -> jinja2.Template:
    def as_code(content: str) -> Markup:
        if content in anchors:
            return Markup('<a class="place" href="#{}">{}</a>').format(anchors[content], content)
        return Markup("<code>{}</code>").format(content)

    def inline(sentence: str) -> Markup:
        spans = prose.spans(sentence[:_LONGEST_TEXT])
        return Markup().join(as_code(part) if is_code else part for part, is_code in spans)

    def cleaned(value: Any) -> Any:
        return shareable(value)[:_LONGEST_TEXT] if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=cleaned,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    helpers = (text.duration, text.figure, text.percent, text.plural, text.rough, text.shape)
    environment.filters |= {helper.__name__: helper for helper in (*helpers, math.sqrt, math.log, inline)}
    environment.globals |= {"verdict": verdict, "words": words}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


def _leading(rows: list[OperatorCost]) -> list[OperatorCost]:
    """Return the rows that lead in any column, so that the top of the table is right however it is sorted."""
    orders = [rows, sorted(rows, key=lambda row: -row.seconds / row.calls), sorted(rows, key=lambda row: -row.calls)]
    kept = {row for order in orders for row in order[:_OPERATORS_BY_EACH_KEY]}
    return [row for row in rows if row in kept]
