from skytally.core.tables import aligned


def test_cells_are_aligned_as_written_and_never_parsed_as_numbers():
    rows = [["Class", "F1"], ["007", "50.0"], ["1e3", "+1.10"], [], ["  mean", "-"]]
    assert aligned(rows) == ["Class      F1", "007      50.0", "1e3     +1.10", "", "  mean      -"]


def test_a_wide_character_takes_two_columns():
    assert aligned([["建筑", "1"], ["ship", "2"]]) == ["建筑  1", "ship  2"]


def test_a_line_break_in_a_label_does_not_break_the_table():
    assert aligned([["a\nb", "1"], [], ["c", "2"]]) == ["a\\nb  1", "", "c     2"]
