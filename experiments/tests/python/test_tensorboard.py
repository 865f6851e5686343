"""The real TensorBoard server reads everything that a run logs."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from conftest import train
from safetensors.numpy import load_file


@contextmanager
def tensorboard(run, fast):
    """Serves the run's parent folder on loopback, and yields a function that queries it."""
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", run.parent]
    command += ["--host", "127.0.0.1", "--port", "0", f"--load_fast={str(fast).lower()}"]
    command += ["--samples_per_plugin", "scalars=1000000", "--reload_interval", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as server:
        try:
            banners = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(filter(None, banners)).group()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(route, body=None, **query):
                query = urllib.parse.urlencode({"run": run.name, **query})
                data = None if body is None else json.dumps(body).encode()
                url = f"{address}/data/plugin/{route}?{query}"
                request = urllib.request.Request(url, data, {"Content-Type": "text/plain"})
                with opener.open(request) as reply:
                    return json.load(reply)

            wait_until_loaded(get)
            yield get
        finally:
            # TensorBoard can miss a SIGTERM, and its fast loader is a process of its own.
            os.killpg(server.pid, signal.SIGKILL)


def sessions(get):
    statuses = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE"]
    request = {"startIndex": 0, "sliceSize": 10, "allowedStatuses": statuses}
    return get("hparams/session_groups", request).get("sessionGroups", [])


def wait_until_loaded(get):
    """The end of the session is the last event in the file."""
    for _ in range(300):
        if any(group["sessions"][0]["status"] == "STATUS_SUCCESS" for group in sessions(get)):
            return
        time.sleep(0.2)
    pytest.fail("TensorBoard never saw the end of the run")


def assert_every_scalar_is_served(get, run):
    logged = defaultdict(list)
    with (run / "metrics.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            logged[row["tag"]].append((int(row["step"]), np.float32(row["value"])))
    assert {"charts/episodic_return", "charts/SPS", "eval/return_mean"} <= set(logged)
    assert set(get("scalars/tags")[run.name]) == set(logged)
    for tag, points in logged.items():
        served = [(step, np.float32(value)) for _, step, value in get("scalars/scalars", tag=tag)]
        assert served == points, tag


@pytest.fixture(scope="module", params=[True, False], ids=["rust-loader", "python-loader"])
def get(request, dqn_run):
    with tensorboard(dqn_run, fast=request.param) as query:
        yield query


def test_every_scalar_in_the_csv_is_served(get, dqn_run):
    assert_every_scalar_is_served(get, dqn_run)


def test_episodes_that_end_in_the_same_vector_step_are_all_served(tmp_path):
    run = train("dqn.ron", tmp_path / "wide", "num_envs=64", "steps=6400")
    with tensorboard(run, fast=True) as query:
        assert_every_scalar_is_served(query, run)


@pytest.mark.parametrize("fast", [True, False], ids=["rust-loader", "python-loader"])
def test_points_past_the_checkpoint_are_dropped(tmp_path, fast):
    settings = ["steps=3000", "checkpoint.every=Steps(2000)"]
    run = train("dqn.ron", tmp_path / "resumed", *settings)

    def resume_from_step_2000(*more):
        stale = (run / "metrics.csv").read_text()
        (run / "summary.json").unlink()
        (run / "checkpoints" / "step-000000003000.safetensors").unlink()
        train("dqn.ron", run, *settings, *more, flags=["--resume"])
        assert not (run / "metrics.csv").read_text().startswith(stale)

    # This server has read the stale points, whose timings differ from those that replace them.
    with tensorboard(run, fast) as query:
        resume_from_step_2000()
        for _ in range(100):
            with suppress(AssertionError):
                assert_every_scalar_is_served(query, run)
                break
            time.sleep(0.2)
        assert_every_scalar_is_served(query, run)
    # With more steps, the schedules and so all the later points differ.
    resume_from_step_2000("steps=3900")
    with tensorboard(run, fast) as query:
        assert_every_scalar_is_served(query, run)


def test_the_last_histograms_are_those_of_the_saved_weights(get, dqn_run):
    weights = load_file(dqn_run / "policy.safetensors")
    assert set(get("histograms/tags")[dqn_run.name]) == {f"weights/{name}" for name in weights}
    for name, values in weights.items():
        history = get("histograms/histograms", tag=f"weights/{name}")
        assert len(history) == 21
        buckets = np.array(history[-1][2])
        counts, edges = np.histogram(values.astype(np.float64), bins=30)
        np.testing.assert_allclose(buckets[:, 1], edges[1:], atol=1e-6)
        np.testing.assert_array_equal(buckets[:, 2], counts)


def test_the_resolved_experiment_is_served_as_text(get, dqn_run):
    [entry] = get("text/text", tag="experiment/text_summary")
    assert entry["text"] == f"<pre><code>{(dqn_run / 'experiment.ron').read_text()}</code></pre>"


def test_hyperparameters_are_served_with_the_final_score(get, dqn_run):
    [group] = sessions(get)
    expected = {"env": "CartPole", "agent": "Dqn", "agent.gamma": 0.99, "agent.double": True}
    assert expected.items() <= group["hparams"].items()
    scores = {metric["name"]["tag"]: metric["value"] for metric in group["metricValues"]}
    summary = json.loads((dqn_run / "summary.json").read_text())
    assert scores["eval/return_mean"] == pytest.approx(summary["return_mean"])
