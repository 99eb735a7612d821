import json
from dataclasses import dataclass, field

import pytest

from skytally.cli.main import main
from skytally.core.errors import InputError
from skytally.models.protocols import Reply
from skytally.params import load_params
from skytally.pipeline import qa_stages as stage
from skytally.qa.answer import file_stem
from skytally.qa.folder import QAFolder
from skytally.qa.records import Answer
from tests.chat_server import KEY, completion, failure
from tests.fakes import FakeModels, ScriptedChat

COUNT, OPEN = ("count", "How many cars are there?"), ("spatial", "Where is the ship?")


def record(image, *questions):
    pairs = [
        {"question_id": number, "question_type": kind, "question": text, "answer": "The truth."}
        for number, (kind, text) in enumerate(questions)
    ]
    return {"id": image, "image": f"images/{image}.png", "vqa_pairs": pairs}


def prompt_of(body):
    return body["messages"][0]["content"][-1]["text"]


def echo(body):
    return completion(f"On {prompt_of(body)}")


@pytest.fixture
def answer(images, tmp_path):
    """Gives the exit status and the rows."""

    def run(model, *records, options=()):
        (tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, records)))
        out = tmp_path / "answers.jsonl"
        command = ["qa", "answer", str(tmp_path), "--model", model, "--out", str(out), *options]
        status = main(command)
        return status, out.exists() and [*map(json.loads, out.read_text().splitlines())]

    return run


@pytest.fixture
def fakes(monkeypatch):
    fakes = FakeModels()
    monkeypatch.setattr("skytally.models.backends.Backends", lambda params: fakes)
    return fakes


def test_a_served_model_sees_image_and_question_but_not_the_truth(answer, server):
    server.answer = echo
    caption = ("caption", "Describe it.")
    status, rows = answer(
        "openai:seer", record("a", COUNT, caption), record("c"), record("b", OPEN)
    )
    assert status == 0
    assert [(row["id"], row["model_answer"]) for row in rows] == [
        ("a", "On How many cars are there?"),
        ("a", "On Describe it."),
        ("b", "On Where is the ship?"),
    ]
    known = {"model": "openai:seer", "answer": "The truth.", "input_tokens": 800}
    assert all(row.items() >= known.items() for row in rows)
    limits = {prompt_of(body): body["max_tokens"] for body in server.requests}
    assert limits == {COUNT[1]: 64, OPEN[1]: 64, caption[1]: 160}
    sent = [*map(json.dumps, server.requests)]
    assert all("data:image/jpeg" in text and "truth" not in text for text in sent)


def test_a_stopped_run_goes_on_where_it_was(answer, server, monkeypatch):
    monkeypatch.setenv("SKYTALLY_CONCURRENCY", "1")
    records = record("a", COUNT, OPEN), record("b", COUNT, OPEN)
    server.answer = lambda body: echo(body) if len(server.requests) < 4 else failure(401)
    assert answer("openai:seer", *records) == (2, False)
    server.answer = echo
    status, rows = answer("openai:seer", *records)
    assert (status, [row["model_answer"][3:] for row in rows]) == (0, [COUNT[1], OPEN[1]] * 2)
    assert len(server.requests) == 4 + 1


def test_an_interrupted_run_keeps_the_old_file_and_what_was_paid_for(answer, fakes):
    class Interrupted(ScriptedChat):
        def generate(self, request):
            if not self.replies:
                raise KeyboardInterrupt
            return super().generate(request)

    chat = fakes.chats["seer"] = Interrupted(["Two.", "Left."])
    _, old = answer("seer", record("a", COUNT))
    records = record("a", COUNT, OPEN), record("b", COUNT)
    assert answer("seer", *records) == (130, old)
    chat.replies.append("None.")
    assert [row["model_answer"] for row in answer("seer", *records)[1]] == [
        "Two.",
        "Left.",
        "None.",
    ]


@pytest.mark.parametrize(
    ("reply", "text", "truncated", "error"),
    [
        (completion("Two, and", "length"), "Two, and", True, ""),
        (completion("<think>Hm.</think> Two."), "Two.", None, ""),
        (completion("<think>Hm, two or", "length"), None, None, "used up its tokens on reasoning"),
        (completion(None, refusal="No."), None, None, "the model refused"),
        (completion(" "), None, None, "it is empty"),
        (completion("Error: out of memory"), None, None, "it is an error message"),
        (failure(429), None, None, "HTTP 429"),
    ],
)
def test_only_an_answer_is_saved_as_one(answer, server, monkeypatch, reply, text, truncated, error):
    monkeypatch.setenv("SKYTALLY_RETRIES", "0")
    server.answer = lambda body: reply
    status, (row,) = answer("openai:seer", record("a", COUNT))
    # A reply with no answer in it is the candidate's doing, and no failure.
    failed = error in ("it is an error message", "HTTP 429")
    assert (status, row["model_answer"], row.get("truncated")) == (failed, text, truncated)
    assert Answer(**row).gap == ("failed" if failed else "abstained" if error else None)
    assert error in row["error"] if error else "error" not in row
    assert KEY not in json.dumps(row)


@pytest.mark.parametrize(
    ("model", "options"),
    [("blind:openai:seer", []), ("Blind", ["--set", "answer.blind_model=openai:seer"])],
)
def test_the_blind_candidate_is_sent_no_image(answer, server, model, options):
    status, rows = answer(model, record("a", COUNT), record("gone", COUNT), options=options)
    assert (status, [row["model"] for row in rows]) == (0, [model] * 2)
    (body,) = server.requests
    assert [part["type"] for part in body["messages"][0]["content"]] == ["text"]
    assert prompt_of(body).endswith(COUNT[1])


@pytest.mark.parametrize("model", ["seer", "skytally"])
@pytest.mark.parametrize(
    ("image", "cause"),
    [("gone", "no such file"), ("../../a", "is outside the folder"), ("bad", "not an image")],
)
def test_a_bad_image_is_failed_and_not_answered(answer, fakes, images, model, image, cause, capsys):
    (images / "bad.png").write_text("no picture")
    fakes.chats["seer"] = ScriptedChat(["There are 2 cars."])
    status, (bad, good) = answer(model, record(image, COUNT), record("a", COUNT))
    assert (status, bad["model_answer"], good["model_answer"]) == (1, None, "There are 2 cars.")
    assert bad["error"].startswith(f"images/{image}.png: {cause}")
    assert f"1 failed; the first, on images/{image}.png: {cause}" in capsys.readouterr().err


def test_images_may_be_named_by_a_folder_on_their_path(answer, fakes, images):
    fakes.chats["seer"] = ScriptedChat(["Two."])
    elsewhere = record("a", COUNT) | {"image": "images\\a.png"}
    assert answer("seer", elsewhere, options=["--images", str(images)])[0] == 0


def test_skytally_answers_by_detecting_and_abstains_from_the_rest(answer, fakes):
    expected = {
        COUNT: "There are 2 cars.",
        ("count", "How many Ships are there in the image?"): "There is 1 ship.",
        ("count", "How many trees are there?"): "There are 0 trees.",
        ("presence", "Is there a ship in the image?"): "Yes.",
        ("presence", "Does the image contain any water?"): "No.",
        ("presence", "Are there any cars in the left half of the image?"): None,
        ("comparison", "Which are more numerous, cars or oaks?"): "There are more cars than oaks.",
        ("comparison", "Are there more ships or cars?"): "There are more cars than ships.",
        ("comparison", "Are there more trees or planes?"): "There are as many trees as planes.",
        ("total_count", "How many cars and ships are there in total?"): "There are 3 in total.",
        ("total_count", "What is the total number of objects in the image?"): None,
        ("count", "How many cars are near the ship?"): None,
        ("caption", "Describe it."): None,
        OPEN: None,
    }
    encode, shapes = fakes.segmenter.encode, []
    fakes.segmenter.encode = lambda pixels, shape: shapes.append(shape) or encode(pixels, shape)
    status, rows = answer("skytally", record("a", *expected), record("gone", OPEN))
    texts = [*expected.values(), None]
    assert (status, [row["model_answer"] for row in rows]) == (0, texts)
    assert [row.get("abstained", False) for row in rows] == [text is None for text in texts]
    # All of an image's classes share one pass of the encoders, at each zoom that is tried.
    assert 1 <= fakes.segmenter.calls == len(set(shapes))


def test_skytallys_fingerprint_follows_what_its_method_uses(answer, fakes):
    def fingerprint(*options):
        return answer("skytally", record("a", COUNT), options=options)[1][0]["fingerprint"]

    fingerprints = [fingerprint(), fingerprint("--set", "learn.questions=8")]
    fakes.segmenter.fingerprint = "other weights"
    assert len({*fingerprints, fingerprint()}) == 3


def test_a_model_that_can_is_asked_in_batches(answer, fakes):
    @dataclass
    class Batching(ScriptedChat):
        batch_size: int = 3
        sizes: list = field(default_factory=list)

        def generate_batch(self, requests):
            self.sizes.append(len(requests))
            return [Reply(request.prompt) for request in requests]

    chat = fakes.chats["seer"] = Batching()
    _, rows = answer("seer", record("a", COUNT, OPEN), record("b", OPEN, COUNT))
    assert [row["model_answer"] for row in rows] == [row["question"] for row in rows]
    assert (chat.sizes, chat.requests) == ([3, 1], [])


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        ([record("a", COUNT), {"id": "b"}], [], "line 2: image"),
        ([record("a")], [], "has no vqa_pairs"),
        ([record("a", COUNT)], ["--out", "qa.jsonl"], "is an input"),
        ([record("a", COUNT)], ["--out", "images"], "is a folder"),
        ([record("a", COUNT)], ["--images", "gone"], "is not a folder"),
        ([record("a", COUNT)], ["--model", "gpt"], "names no chat model"),
    ],
)
def test_bad_input_costs_nothing(
    answer, server, records, options, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert answer("openai:seer", *records, options=options) == (2, False)
    assert cause in capsys.readouterr().err
    assert not server.requests


def test_candidates_get_file_names_of_their_own():
    names = ["qwen2.5-vl", "local:a/b", "local:A/b", "local-a-b", "../..", "x" * 300]
    stems = [file_stem(name) for name in names]
    assert stems[0] == names[0]
    assert len({stem.lower() for stem in stems}) == len(names)
    assert all("/" not in stem and len(stem) < 100 for stem in stems)


def test_the_stage_writes_a_file_for_each_candidate(server, images, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(stage, "FOLDER", folder := QAFolder(tmp_path))
    monkeypatch.setattr(stage, "ANSWERS", tmp_path / "answers")
    params = load_params(None, overrides={"answer.candidates": ["blind:openai:a", "openai:a"]})
    folder.dataset.write_text("\n".join(json.dumps(record(name, COUNT)) for name in ("a", "gone")))
    stage.qa_answer(params)
    assert len(list((tmp_path / "answers").glob("*.jsonl"))) == 2
    assert "qa-answer failed on 1 questions to openai:a" in caplog.text
    folder.dataset.write_text(json.dumps(record("gone", COUNT)))
    with pytest.raises(InputError, match="qa-answer failed on all 1 questions to openai:a"):
        stage.qa_answer(params)
