import os
import subprocess
import sys

import great_expectations.expectations as gxe
import pandas as pd
import pytest

from skytally.core.errors import InputError
from skytally.integrations.gates import ROW, Check, Table, run_gate

SMALL = Check(gxe.ExpectColumnValuesToBeBetween(column="n", max_value=5), "has {n}", "lower it")


def table(values, *checks, name="row {}"):
    rows = pd.DataFrame({ROW: [name.format(i) for i in range(len(values))], "n": values})
    return Table("numbers", "numbers.csv", rows, checks)


def test_a_failure_names_the_first_rows_the_cause_and_the_page(tmp_path, capfd):
    unique = Check(gxe.ExpectColumnValuesToBeUnique(column="n"), "repeats", "drop it")
    with pytest.raises(InputError) as caught:
        run_gate([table([1, 9, 8, 2, 7, 7, 6], SMALL, unique)], tmp_path)
    assert str(caught.value) == (
        "numbers.csv: row 1 has 9 [likewise row 2; row 4; 2 more]; lower it. "
        f"2 checks failed: see {tmp_path / 'index.html'}"
    )
    assert "<b>row 6</b> has 6" in (tmp_path / "index.html").read_text()
    assert capfd.readouterr() == ("", "")


def test_a_warning_lets_the_table_pass(tmp_path, caplog):
    mean = gxe.ExpectColumnMeanToBeBetween(column="n", max_value=1)
    run_gate([table([1, 2], SMALL, Check(mean, "average {observed}", "add more", True))], tmp_path)
    assert caplog.messages == ["numbers.csv: numbers average 1.5; add more"]


def test_a_check_that_cant_run_does_not_pass(tmp_path):
    absent = Check(gxe.ExpectColumnValuesToBeUnique(column="absent"), "", "", warn_only=True)
    with pytest.raises(RuntimeError, match="could not be run"):
        run_gate([table([1], absent)], tmp_path)


def test_the_page_keeps_markup_as_text_loads_nothing_and_replaces_the_last(tmp_path):
    known = gxe.ExpectColumnValuesToBeInSet(column="n", value_set=["<u>set</u>"])
    with pytest.raises(InputError):
        run_gate([table(["<script>x"], Check(known, "{n}", ""), name="<img src=a{}>")], tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "&lt;img src=a0&gt;" in page
    assert [markup for markup in ("<script", "<img", "<u>", "//") if markup in page] == []

    run_gate([table([1], SMALL)], tmp_path)
    assert sorted(os.listdir(tmp_path)) == [".skytally", "index.html"]
    assert "script&gt;" not in (tmp_path / "index.html").read_text()


def test_telemetry_is_off_before_the_library_is_imported():
    code = (
        "import os, sys, skytally.integrations; "
        "print(os.environ['GX_ANALYTICS_ENABLED'], 'great_expectations' in sys.modules)"
    )
    environment = os.environ | {"GX_ANALYTICS_ENABLED": "true"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["false", "False"]
