"""Writes demand.csv: a forecast and the true demand for each day, in three splits."""

import csv
import math
import random
from pathlib import Path

DAYS = {"train": 1400, "validation": 280, "test": 280}

draws = random.Random(0)
with Path("demand.csv").open("w", newline="", encoding="utf-8") as file:
    table = csv.writer(file)
    table.writerow(["split", "forecast", "demand"])
    splits = [split for split, days in DAYS.items() for _ in range(days)]
    for day, split in enumerate(splits):
        forecast = 10 + 4 * math.sin(day * math.tau / 7) + 3 * math.sin(day / 29)
        table.writerow([split, round(forecast, 1), max(0, round(draws.gauss(forecast, 1.5)))])
