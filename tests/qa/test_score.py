import csv
import json
from pathlib import Path

import pytest
from mlflow import MlflowClient
from PIL import Image

from skytally.cli.main import main
from skytally.core.errors import InputError
from skytally.params.qa import ScoreParams
from skytally.qa.score import score_verdicts
from skytally.qa.score.captions import MAX_WORDS, CaptionScorer, load_wordnet
from skytally.qa.score.report import FILES
from skytally.qa.score.result import OVERLAPS

_DECISIONS = {"+": "correct", "-": "wrong", "?": "unscored"}


def verdicts(image, kind, marks, model="a", **more):
    """A row for each mark."""
    row = {"id": image, "question_type": kind, "answer": "Two.", "model_answer": "Some."}
    row |= {"model": model, "judge": "rules"}
    return [
        row | {"question": f"{kind} {number}?", "verdict": _DECISIONS[mark]} | more
        for number, mark in enumerate(marks)
    ]


def saved(rows, name="verdicts.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return Path(name)


def scored(rows, **params):
    return score_verdicts([saved(rows)], Path("out"), ScoreParams(**params))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figure(monkeypatch):
    monkeypatch.setattr("skytally.qa.score.report.plot_accuracy", lambda *_: None)


def test_caption_metrics_match_the_published_vectors(test_data):
    """They are NLTK's unsmoothed BLEU and its METEOR, and rouge-score's unstemmed F1."""
    pairs = json.loads((test_data / "rsvlm-qa/caption_metric_vectors.json").read_bytes())["pairs"]
    scorer = CaptionScorer()
    assert any(pair["nltk_meteor"] > pair["nltk_meteor_no_synonyms"] + 1e-3 for pair in pairs)
    for pair in pairs:
        shares = [*pair["nltk_bleu"], pair["rouge_score_rougeL_f1"], pair["nltk_meteor"]]
        measured = scorer.overlaps(pair["reference"], pair["candidate"])
        assert [measured[name] / 100 for name in OVERLAPS] == pytest.approx(shares, abs=1e-9)


def test_caption_metrics_on_a_pair_worked_out_on_paper():
    measured = CaptionScorer().overlaps("A red car, parked.", "a red auto parked")
    # METEOR matches all four words, one as a synonym, in one chunk: 1 - 0.5 / 4 ** 3.
    assert [measured[name] for name in OVERLAPS] == pytest.approx([75, 50, 0, 0, 75, 99.21875])


@pytest.mark.parametrize("reference", ["...", "car " * (MAX_WORDS + 1)], ids=["empty", "long"])
def test_a_caption_that_cannot_be_measured_is_not_zero(reference):
    assert CaptionScorer().overlaps(reference, "A car.") is None


def test_missing_wordnet_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr("skytally.qa.score.captions.find_spec", lambda name: None)
    assert main(["qa", "score", str(saved(verdicts(1, "caption", "?"))), "--out", "out"]) == 2
    assert "METEOR needs WordNet 3.0" in capsys.readouterr().err
    assert not Path("out").exists()


def test_damaged_wordnet_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "wn/data/wordnet-3.0").mkdir(parents=True)
    (tmp_path / "wn/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="WordNet is damaged"):
        load_wordnet()


def test_accuracy_leaves_out_only_failures_and_undecided_answers(no_figure, caplog):
    scores = scored(
        verdicts(1, "count", "++-?", source="labels")
        + verdicts(2, "Total Count", "+")
        + verdicts(3, "count", "?", model_answer=None, error="no such file")
        + verdicts(4, "count", "?", model_answer="Error: out of memory")
        + verdicts(1, "presence", "+---+-")
        + verdicts(1, "spatial", "??", model_answer=None, abstained=True)
        + verdicts(1, "colour", "++")
    ).models["a"]
    values = {name: score.value for name, score in scores.scores.items()}
    assert values == pytest.approx(
        {
            "quantity": 75,
            "presence": 100 / 3,
            "spatial": 0,
            "average": (75 + 100 / 3) / 3,
            "pooled": 700 / 14,
            "count_absolute_error": 0,
            "count_relative_error": 0,
            "type_count": 200 / 3,
            "type_total_count": 100,
            "type_presence": 100 / 3,
            "source_labels": 200 / 3,
            "other": 100,
        }
    )
    pooled = scores.scores["pooled"]
    assert (pooled.scored, pooled.failed, pooled.abstained, pooled.unreadable) == (12, 2, 2, 1)
    assert scores.scores["quantity"].coverage == pytest.approx(400 / 7)
    assert scores.scores["quantity"].bounds == pytest.approx((300 / 7, 600 / 7))
    assert scores.scores["presence"].bounds is None
    assert scores.averaged == ("spatial", "quantity", "presence")
    assert "unknown question types ('colour')" in caplog.text


@pytest.mark.parametrize(
    "dodge",
    [
        {"model_answer": "Too many to count."},
        {"model_answer": ""},
        {"model_answer": "<think>There are two, or"},
        {"model_answer": None, "abstained": True},
        {"model_answer": None, "error": "the reply 'No' can't be used: the model refused; to ask"},
    ],
)
def test_dodging_the_hard_questions_gains_nothing(no_figure, dodge):
    rows = verdicts(1, "presence", "+-") + verdicts(1, "count", "+--")
    rows += verdicts(1, "presence", "+-", "b") + verdicts(1, "count", "???", "b", **dodge)
    tries, dodges = (model.scores["average"] for model in scored(rows).models.values())
    assert (tries.value, dodges.value, dodges.bounds) == (pytest.approx(125 / 3), 25, None)


def test_all_averages_are_of_the_same_types(no_figure):
    rows = verdicts(1, "presence", "+-") + verdicts(1, "count", "-")
    rows += verdicts(1, "presence", "+-", "b") + verdicts(1, "count", "?", "b")
    rows += verdicts(1, "presence", "??", "c", model_answer=None, error="no such file")
    models = scored(rows).models.values()
    assert [model.scores["average"].value for model in models] == [25, None, None]


def test_counts_have_errors_where_a_number_was_given(no_figure):
    asked = {"question": "How many ships are there?", "answer": "4"}
    given = {1: "<answer>6</answer>", 2: "One ship.", 3: "Several.", 4: "Four."}
    rows = [
        verdicts(n, "count", "-+"[n == 4], model_answer=a, **asked)[0] for n, a in given.items()
    ]
    scores = scored(rows).models["a"].scores
    absolute, relative = scores["count_absolute_error"], scores["count_relative_error"]
    assert (absolute.value, relative.value) == pytest.approx((5 / 3, 125 / 3))
    assert absolute.coverage == 75


def test_the_authors_judged_files_are_read(test_data, no_figure):
    (file,) = (test_data / "faults/judged-layout").iterdir()
    scores = score_verdicts([file], Path("out"), ScoreParams()).models["ovis2"].scores
    assert (scores["pooled"].scored, scores["caption_score"].value) == (9, 85)
    assert scores["pooled"].value == pytest.approx(100 * file.read_text().count(">Correct<") / 9)


def test_the_pages_show_each_answer_as_text_with_its_image(no_figure, monkeypatch):
    monkeypatch.setattr("skytally.qa.score.pages._ANSWERS_A_PAGE", 2)
    Path("set/images").mkdir(parents=True)
    Path("set/qa.jsonl").touch()
    Image.new("RGB", (9, 9)).save("set/images/1.png")
    shown = {"image": "images/1.png", "model_answer": "<b>Six</b>", "reason": "too many"}
    scored([row | shown for row in verdicts(1, "count", "+-?")])
    first, second = (Path("out", name).read_text() for name in ("answers.html", "answers-2.html"))
    assert first.count("&lt;b&gt;Six") == first.count("Truth: Two.") == first.count("too many") == 2
    assert '<td class="state">undecided' in second
    assert 'src="answers/00001.jpg"' in second
    assert Image.open("out/answers/00001.jpg").size == (9, 9)


def test_intervals_resample_images_and_not_questions(no_figure):
    """Ten right images of twenty: the binomial's middle 95% is 6 to 14, however many questions."""
    rows = [row for image in range(20) for row in verdicts(image, "count", "+-"[image % 2] * 9)]
    scores = scored(rows + verdicts(0, "presence", "+-"), resamples=20_000).models["a"].scores
    assert (scores["quantity"].value, scores["quantity"].interval) == (50, (30, 70))
    assert scores["presence"].interval is scores["average"].interval is None


def test_the_comparison_pairs_the_questions_that_both_have_scored(no_figure):
    """`b` gains one of four on every image, so the difference is certain where neither mean is."""
    rows = verdicts(1, "count", "----+") + verdicts(2, "count", "+++-")
    rows += (verdicts(1, "count", "+---?", "b") + verdicts(2, "count", "+++++", "b"))[::-1]
    scores = scored(rows)
    (comparison,) = scores.comparisons
    change = comparison.differences["average"]
    assert (comparison.a, comparison.b, change.questions) == ("a", "b", 8)
    assert (change.a, change.b, change.difference, change.interval) == (37.5, 62.5, 25, (25, 25))
    assert scores.models["a"].scores["average"].interval == (20, 75)


def test_captions_are_averaged_apart_from_accuracy(no_figure):
    scores = scored(
        verdicts(1, "caption", "?", model_answer="two", caption_score=90)
        + verdicts(2, "caption", "?", caption_score=20)
        + verdicts(3, "caption", "?")
        + verdicts(4, "caption", "?", model_answer=None, error="refused")
    ).models["a"]
    rouge, judged = scores.scores["rouge_l"], scores.scores["caption_score"]
    assert (rouge.value, rouge.scored, rouge.failed) == (pytest.approx(100 / 3), 3, 1)
    assert (judged.value, judged.coverage) == (55, 50)
    assert "pooled" not in scores.scores


def test_the_order_of_rows_changes_no_byte(no_figure):
    rows = [row for n in range(9) for row in verdicts(n, "count", "+-?-++-+-"[n:], "ab"[n % 2])]
    scored(rows)
    first = {path: path.read_bytes() for path in Path("out").iterdir()}
    scored(rows[::-1])
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == first


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (verdicts(1, "count", "+") * 2, "line 2: 'a' has a second answer"),
        ([{"question": "Why?"}], "line 1: has no `verdict`"),
        (verdicts(1, "count", "+", verdict="maybe"), "line 1: verdict"),
        (verdicts(1, "caption", "?", caption_score=101), "line 1: caption_score"),
        ([verdicts(1, "count", "+", f"m{n}")[0] for n in range(31)], "limit of 30 models"),
    ],
)
def test_a_bad_file_is_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        scored(rows)


def test_different_judges_are_pointed_out(no_figure, capsys):
    rows = verdicts(1, "count", "+--") + verdicts(1, "count", "+++", "b", judge="llm")
    assert main(["qa", "score", str(saved(rows)), "--out", "out", "--no-mlflow"]) == 0
    shown, warned = capsys.readouterr()
    assert "a, b Average of 1 33.3 100.0 +66.7 - 3" in " ".join(shown.split())
    assert "the models have different judges (a: rules; b: llm)" in warned
    assert not Path("runs").exists()


def test_each_model_is_one_mlflow_run(tmp_path, capsys):
    saved(verdicts(1, "count", "+-?") + verdicts(2, "count", "+-"))
    saved(verdicts(1, "count", "+", model=None), "=$b^$.jsonl")
    assert main(["qa", "score", "verdicts.jsonl", "=$b^$.jsonl", "--out", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(Path("out/scores.json").read_text())
    table = csv.reader(Path("out/accuracy.csv").read_text().splitlines())
    assert [row[0] for row in table] == ["model", "'=$b^$", "a"]

    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("skytally").experiment_id])
    other, run = sorted(runs, key=lambda run: run.info.run_name)
    assert (other.info.run_name, other.data.metrics["accuracy_average"]) == ("qa: =$b^$", 100)
    assert (run.info.run_name, run.info.status) == ("qa: a", "FINISHED")
    expected = {"accuracy_quantity": 50, "accuracy_quantity_coverage": 80, "questions": 5}
    assert run.data.metrics.items() >= expected.items()
    assert run.info.end_time > run.info.start_time
    assert run.inputs.dataset_inputs[0].dataset.digest in run.data.params["questions.hash"]
    assert run.data.params.items() >= {"judges": "rules", "score.resamples": "1000"}.items()
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == set(FILES)
