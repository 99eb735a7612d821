"""Great Expectations: run checks on tables, report the failing rows, and write Data Docs."""

import html
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.core import ExpectationSuiteValidationResult, ExpectationValidationResult
from great_expectations.data_context.data_context.ephemeral_data_context import EphemeralDataContext
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.datasource.fluent.pandas_datasource import PandasDatasource
from great_expectations.expectations.expectation import Expectation
from great_expectations.render.renderer.page_renderer import ValidationResultsPageRenderer
from great_expectations.render.view.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, PackageLoader

from skytally.core.errors import InputError
from skytally.core.writing import Output

__all__ = ["ROW", "Check", "Table", "all_in", "all_null", "check_docs", "frame", "gxe", "run_gate"]

logger = logging.getLogger(__name__)

ROW = "row"
_ROWS_IN_A_LINE, _ROWS_IN_THE_DOCS = 3, 200
_PAGE, _WRITER = "index.html", "a check"


@dataclass(frozen=True)
class Check:
    """An expectation, with the words for its failure.

    `fault` describes a failing row, and may quote any `{column}` of it. For an expectation of a
    whole column, it describes the table, and may quote `{observed}`.
    """

    expectation: Expectation
    fault: str
    remedy: str
    warn_only: bool = False


@dataclass(frozen=True)
class Table:
    """Rows to check. Their column `ROW` names each in messages, and `place` is their file."""

    name: str
    place: object
    rows: pd.DataFrame
    checks: Sequence[Check]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A failed check. `rows` has the name and fault of the first few of its `count` rows."""

    place: str
    rows: Sequence[tuple[str, str]]
    indices: Sequence[int]
    """Of all the rows."""
    check: Check

    @property
    def count(self) -> int:
        return len(self.indices) or 1

    @property
    def remedy(self) -> str:
        return self.check.remedy

    @property
    def warn_only(self) -> bool:
        return self.check.warn_only

    @property
    def line(self) -> str:
        (name, fault), *others = self.rows[:_ROWS_IN_A_LINE]
        names = [name for name, _ in others]
        if more := self.count - 1 - len(others):
            names.append(f"{more} more")
        likewise = f" [likewise {'; '.join(names)}]" if names else ""
        return f"{self.place}: {name} {fault}{likewise}; {self.remedy}"


def all_null(column: str, description: str) -> Expectation:
    return gxe.ExpectColumnValuesToBeNull(column=column, description=description)


def all_in(column: str, values: Sequence[object], description: str) -> Expectation:
    return gxe.ExpectColumnValuesToBeInSet(
        column=column, value_set=list(values), description=description
    )


def frame(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> pd.DataFrame:
    """Build a table with the column `ROW` and these columns. A missing key becomes null."""
    cells = {
        name: [_encodable(row.get(name)) for row in rows] for name in dict.fromkeys([ROW, *columns])
    }
    return pd.DataFrame(cells)


def _encodable(value: object) -> object:
    """Escape lone surrogates, which JSON and file names can hold and pandas can't."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def run_gate(tables: Sequence[Table], docs: Path) -> list[Finding]:
    """Run all checks, write Data Docs, and return the warnings.

    Raises for the first failure, so list causes first.
    """
    with warnings.catch_warnings(action="ignore"):
        source = _context().data_sources.add_pandas("skytally")
        results = [_validate(table, source) for table in tables]
        findings = [
            _finding(table, outcome)
            for table, result in zip(tables, results, strict=True)
            for outcome in sorted(result.results, key=_check_index)
            if not outcome.success
        ]
        page = _write_data_docs(findings, results, docs)
    if failures := [finding for finding in findings if not finding.warn_only]:
        count = f"{len(failures)} checks failed" if len(failures) > 1 else "1 check failed"
        raise InputError(f"{failures[0].line}. {count}: see {page}")
    for finding in findings:
        logger.warning("%s", finding.line)
    return findings


def check_docs(docs: Path, overwrite: bool) -> None:
    """Refuse, before a command starts its work, to replace a page that the user has changed."""
    Output(docs / _PAGE, _WRITER, overwrite=overwrite).check()


def _context() -> EphemeralDataContext:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _validate(table: Table, source: PandasDatasource) -> ExpectationSuiteValidationResult:
    whole = source.add_dataframe_asset(table.name).add_batch_definition_whole_dataframe(table.name)
    expectations = [
        check.expectation.copy(update={"meta": {"position": position}})
        for position, check in enumerate(table.checks)
    ]
    return whole.get_batch({"dataframe": table.rows.reset_index(drop=True)}).validate(
        gx.ExpectationSuite(table.name, expectations),
        result_format={"result_format": "COMPLETE", "partial_unexpected_count": _ROWS_IN_THE_DOCS},
    )


def _check_index(outcome: ExpectationValidationResult) -> int:
    """Return the index of an outcome's check. Outcomes come back grouped by column."""
    assert outcome.expectation_config is not None
    return int(outcome.expectation_config.meta["position"])


def _finding(table: Table, outcome: ExpectationValidationResult) -> Finding:
    check, result = table.checks[_check_index(outcome)], outcome.result
    if not result:
        raise RuntimeError(f"{check.expectation!r} could not be run: {outcome.exception_info}")
    rows = table.rows.iloc[result.get("partial_unexpected_index_list", [])].to_dict("records")
    named = [(row[ROW], check.fault.format_map(row)) for row in rows]
    return Finding(
        place=str(table.place),
        rows=named or [(table.name, check.fault.format(observed=result.get("observed_value")))],
        indices=result.get("unexpected_index_list", []),
        check=check,
    )


def _write_data_docs(
    findings: Sequence[Finding], results: Sequence[ExpectationSuiteValidationResult], docs: Path
) -> Path:
    """Write the page over the previous one, and return its path."""
    suites = [(result, _sections(result)) for result in results]
    page = _page_view().env.get_template("data_docs.j2").render(findings=findings, suites=suites)
    with Output(docs / _PAGE, _WRITER, overwrite=True).staged() as staging:
        (staging / _PAGE).write_text(page, encoding="utf-8", errors="backslashreplace")
    return docs / _PAGE


@cache
def _page_view() -> DefaultJinjaPageView:
    view = DefaultJinjaPageView()
    # The library's own page loads scripts from the web, and its tables don't escape their cells.
    loaders = [PackageLoader("skytally.integrations"), view.env.loader]
    view.env.loader = ChoiceLoader([loader for loader in loaders if loader])
    view.env.filters["escape_if_text"] = _escape_if_text
    return view


def _sections(result: ExpectationSuiteValidationResult) -> list[Any]:
    """Render a section for each column. The overview only links to pages that we don't write."""
    for outcome in result.results:
        # The renderer fails on NumPy's numbers.
        if isinstance(observed := outcome.result.get("observed_value"), np.generic):
            outcome.result["observed_value"] = observed.item()
    document = ValidationResultsPageRenderer().render(result).to_json_dict()
    return [section for section in document["sections"] if section["section_name"] != "Overview"]


def _escape_if_text(cell: Any) -> Any:
    return html.escape(cell) if isinstance(cell, str) else cell
