"""Great Expectations' Data Docs as one page that opens from disk, with no network or scripts."""

import html
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.render.renderer.page_renderer import ValidationResultsPageRenderer
from great_expectations.render.view.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, PackageLoader

from skytally.validation.findings import Finding
from skytally.writing import Output

_PAGE, _WRITER = "index.html", "a check"


def check_docs(docs: Path, overwrite: bool) -> None:
    """A command asks this before its work. In a stage, the page is the pipeline's to replace."""
    Output(docs / _PAGE, _WRITER, overwrite=overwrite).check()


def write_data_docs(
    findings: Sequence[Finding], results: Sequence[ExpectationSuiteValidationResult], docs: Path
) -> Path:
    """The page takes the place of the last one."""
    suites = [(result, _sections(result)) for result in results]
    page = _view().env.get_template("data_docs.j2").render(findings=findings, suites=suites)
    with Output(docs / _PAGE, _WRITER, overwrite=True).staged() as staging:
        (staging / _PAGE).write_text(page, encoding="utf-8", errors="backslashreplace")
    return docs / _PAGE


@cache
def _view() -> DefaultJinjaPageView:
    view = DefaultJinjaPageView()
    # The library's own page loads scripts from the web, and its tables don't escape their cells.
    loaders = [PackageLoader("skytally.validation"), view.env.loader]
    view.env.loader = ChoiceLoader([loader for loader in loaders if loader])
    view.env.filters["escape_if_text"] = _escape_if_text
    return view


def _sections(result: ExpectationSuiteValidationResult) -> list[Any]:
    """A section for each column. The overview only links to pages that we don't write."""
    for outcome in result.results:
        # The renderer fails on NumPy's numbers.
        if isinstance(observed := outcome.result.get("observed_value"), np.generic):
            outcome.result["observed_value"] = observed.item()
    document = ValidationResultsPageRenderer().render(result).to_json_dict()
    return [section for section in document["sections"] if section["section_name"] != "Overview"]


def _escape_if_text(cell: Any) -> Any:
    return html.escape(cell) if isinstance(cell, str) else cell
