"""The real TensorBoard shows a sweep in its hyperparameter table."""

import json
import subprocess
import time

import pytest
from conftest import TRAIN
from test_tensorboard import sessions, tensorboard

SWEEP = """Sweep(
    experiment: "dqn",
    set: {"steps": 1500, "evaluation.episodes": 3},
    seeds: [1, 2],
    grid: {"agent.double": [false, true], "agent.network": [[Linear(8)], [Linear(4), Relu]]},
)"""


def test_each_run_is_a_row_with_its_settings_and_its_score(tmp_path):
    (tmp_path / "s.ron").write_text(SWEEP)
    command = [TRAIN.with_name("thorndike"), "sweep", "s.ron", "--out", "out", "--quiet"]
    subprocess.run(command, cwd=tmp_path, check=True)
    runs = {run.name: run for run in (tmp_path / "out").glob("*seed=*")}
    assert len(runs) == 8

    def has_ended(row):
        return row["sessions"][0]["status"] == "STATUS_SUCCESS"

    with tensorboard(min(runs.values()), fast=True) as get:
        for _ in range(300):
            rows = sessions(get)
            if sum(map(has_ended, rows)) == len(runs):
                break
            time.sleep(0.2)
        columns = get("hparams/experiment", {})["hparamInfos"]

    swept = ["agent.double", "agent.network", "seed"]
    assert sorted(column["name"] for column in columns if column["differs"]) == swept
    assert {tuple(row["hparams"][name] for name in swept) for row in rows} == {
        (double, network, seed)
        for double in [False, True]
        for network in ["[Linear(8)]", "[Linear(4), Relu]"]
        for seed in [1, 2]
    }
    for row in rows:
        summary = json.loads((runs[row["name"]] / "summary.json").read_text())
        scores = {metric["name"]["tag"]: metric["value"] for metric in row["metricValues"]}
        assert scores["eval/return_mean"] == pytest.approx(summary["return_mean"])
