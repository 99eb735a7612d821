"""A small scene with cars that are found, and green ones that are missed."""

import csv

CARS = [("red", x, 40, 30, 20) for x in (20, 120, 300)]
GREEN = [("green", x, 140, 30, 20) for x in (20, 120, 220, 320)]
BOXES = CARS + GREEN


def table(path):
    return [*csv.reader(path.read_text(encoding="utf-8-sig").splitlines())][1:]
