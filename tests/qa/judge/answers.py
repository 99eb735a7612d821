"""Small files of answers."""

import json


def row(model_answer="Three.", **others):
    asked = {"question": "How many ships are there?", "answer": "There are 3 ships."}
    return {"question_type": "count"} | asked | {"model_answer": model_answer} | others


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def load(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
