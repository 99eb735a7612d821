import pytest

from skytally.core.errors import InputError
from skytally.core.labels import label_key
from skytally.datasets.benchmark import (
    Benchmark,
    builtin_benchmarks,
    load_benchmark,
    write_benchmark,
)


def load(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return load_benchmark(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("nwpu", {"base": 7, "novel": 3, "sports field": 4, "means of transport": 3}),
        ("DIOR", {"base": 16, "novel": 4, "sports field": 6, "means of transport": 3}),
        ("xBD", {}),
        ("aerial_maritime", {}),
    ],
)
def test_the_groups_are_the_papers(name, sizes):
    assert {group: len(item) for group, item in load_benchmark(name).groups.items()} == sizes


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        ("nwpu", "baseball_diamond", "baseball field"),
        ("nwpu", "Ground_Track_Field", "track field"),
        ("dior", "Expressway-Service-area", "expressway service area"),
        ("dior", "golffield", "golf field"),
        ("aerial-maritime", "jetskis", "jetski"),
        ("nwpu", "windmill", None),
    ],
)
def test_a_spelling_finds_its_class(name, label, expected):
    assert load_benchmark(name).class_of(label) == expected


@pytest.mark.parametrize("benchmark", builtin_benchmarks().values(), ids=lambda item: item.name)
def test_a_builtin_has_credit_keeps_its_classes_secret_and_survives_a_copy(benchmark, tmp_path):
    assert benchmark.credit
    assert "https://" in benchmark.where_to_get
    told = label_key(
        " ".join(benchmark.rules_for("open-ended") + benchmark.rules_for("open-subclass"))
    )
    assert [name for name in benchmark.classes if label_key(name) in told] == []
    write_benchmark(benchmark, tmp_path / "copy.yaml")
    assert load_benchmark(tmp_path / "copy.yaml") == benchmark


def test_a_file_may_be_typed_loosely(tmp_path):
    benchmark = load(
        tmp_path,
        "classes: ship, storage tank\nspellings: {Ships: boat}\nnovel: [Boats]\n"
        "parents: {Vessel: [boat]}\nrules:\n  all: One.\n  Open_Ended: [Two., Three.]\ncredit:\n",
    )
    assert benchmark.name == "mine"
    assert benchmark.groups == {"base": ("storage tank",), "novel": ("ship",), "Vessel": ("ship",)}
    assert benchmark.rules_for("open-ended") == ("One.", "Two.", "Three.")
    assert benchmark.rules_for("open-vocabulary") == ("One.",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a benchmark definition"),
        ("classes: [a", "not valid YAML"),
        ("clases: [ship]", "clases: unknown key"),
        ("format_version: 2", "format_version"),
        ("classes: [ship, Ships]", "'ship' and 'Ships' are the same name"),
        ("classes: ['']", "is not a name"),
        ("classes: [ship]\nnovel: [car]", "novel: 'car' is not among the classes"),
        ("classes: [ship]\nspellings: {car: [van]}", "spellings: 'car' is not among"),
        ("classes: [ship, car]\nspellings: {ship: [cars]}", "would mean both 'car' and 'ship'"),
        ("classes: [ship]\nparents: {vessel: [boat]}", "parents: 'boat' is not among"),
        ("classes: [ship]\nparents: {vessel: []}", "no classes under it"),
        ("classes: [ship]\nparents: {novel: [ship]}", "can't be a parent"),
        ("rules: {closed: [Count.]}", "'closed' is not one of all, open-vocabulary"),
        (f"classes: {[f'c{i}' for i in range(1001)]}", "at most 1000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_definition_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"mine.yaml: .*{cause}"):
        load(tmp_path, text)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="nwpu, dior, xbd, aerial-maritime"):
        load_benchmark("dota")


def test_only_a_definition_without_classes_takes_them_from_labels():
    assert Benchmark(name="x").or_classes(["Ship", "ships", "car"], "").classes == ("Ship", "car")
    assert load_benchmark("xbd").or_classes(["ship"], "").classes == ("building",)
