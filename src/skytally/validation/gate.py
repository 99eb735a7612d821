"""Any gate: tables and their expectations in, and Data Docs and the failing rows out."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import great_expectations as gx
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

from skytally.errors import InputError
from skytally.validation.data_docs import write_data_docs
from skytally.validation.findings import Finding

ROW = "row"
_ROWS_IN_THE_DOCS = 200

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """`fault` is said of a failing row, and may quote any `{column}` of it.

    Where the expectation is of a whole column, it is said of the table, and may quote `{observed}`.
    """

    expectation: Expectation
    fault: str
    remedy: str
    warn_only: bool = False


@dataclass(frozen=True)
class Table:
    """The column `ROW` of `rows` says what to call each row. `place` is the file or folder."""

    name: str
    place: object
    rows: pd.DataFrame
    checks: Sequence[Check]


def frame(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> pd.DataFrame:
    cells = {
        name: [_cell(row.get(name)) for row in rows] for name in dict.fromkeys([ROW, *columns])
    }
    return pd.DataFrame(cells)


def _cell(value: object) -> object:
    """JSON and file names can hold half of an emoji, and pandas can't."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def run_gate(tables: Sequence[Table], docs: Path) -> None:
    """Raises for the first check that fails, so put causes before their effects."""
    with warnings.catch_warnings(action="ignore"):
        source = _context().data_sources.add_pandas("skytally")
        results = [_validated(table, source) for table in tables]
        findings = [
            _finding(table, outcome)
            for table, result in zip(tables, results, strict=True)
            for outcome in sorted(result.results, key=_position)
            if not outcome.success
        ]
        page = write_data_docs(findings, results, docs)
    if failures := [finding for finding in findings if not finding.warn_only]:
        count = f"{len(failures)} checks failed" if len(failures) > 1 else "1 check failed"
        raise InputError(f"{failures[0].line}. {count}: see {page}")
    for finding in findings:
        logger.warning("%s", finding.line)


def _context() -> EphemeralDataContext:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _validated(table: Table, source: PandasDatasource) -> ExpectationSuiteValidationResult:
    whole = source.add_dataframe_asset(table.name).add_batch_definition_whole_dataframe(table.name)
    expectations = [
        check.expectation.copy(update={"meta": {"position": position}})
        for position, check in enumerate(table.checks)
    ]
    return whole.get_batch({"dataframe": table.rows.reset_index(drop=True)}).validate(
        gx.ExpectationSuite(table.name, expectations),
        result_format={"result_format": "SUMMARY", "partial_unexpected_count": _ROWS_IN_THE_DOCS},
    )


def _position(outcome: ExpectationValidationResult) -> int:
    """Results come back grouped by column."""
    assert outcome.expectation_config is not None
    return int(outcome.expectation_config.meta["position"])


def _finding(table: Table, outcome: ExpectationValidationResult) -> Finding:
    check, result = table.checks[_position(outcome)], outcome.result
    if not result:
        raise RuntimeError(f"{check.expectation!r} could not be run: {outcome.exception_info}")
    rows = table.rows.iloc[result.get("partial_unexpected_index_list", [])].to_dict("records")
    named = [(row[ROW], check.fault.format_map(row)) for row in rows]
    return Finding(
        place=str(table.place),
        rows=named or [(table.name, check.fault.format(observed=result.get("observed_value")))],
        count=result.get("unexpected_count") or 1,
        remedy=check.remedy,
        warn_only=check.warn_only,
    )
