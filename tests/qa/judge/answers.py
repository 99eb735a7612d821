"""Small files of answers."""

import json

from skytally.qa.judge.rules import judge_by_rules
from skytally.qa.records import Answer


def row(model_answer="Three.", **others):
    asked = {"question": "How many ships are there?", "answer": "There are 3 ships."}
    return {"question_type": "count"} | asked | {"model_answer": model_answer} | others


def decide(kind, question, truth, answer, **others):
    asked = {"question_type": kind, "question": question, "answer": truth}
    return judge_by_rules(Answer(**row(answer, **asked, **others)))


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def load(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
