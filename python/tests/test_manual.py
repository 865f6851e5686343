"""The Python blocks of the manual's pages, and the notebook."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest
import thorndike as td
from IPython.core.completer import IPCompleter, provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell

ROOT = Path(__file__).parents[2]
# What must hold once a page's blocks have run in order.
CHECKS = {
    "python.md": """
assert td.train("runs/cartpole/experiment.ron", out="runs/cartpole", resume=True).summary[
    "return_mean"] > 200
assert (run.steps, run.summary["inexact"]) == (10_000, [])
assert "win_rate/player_2" in first.evaluation and "loss_rate" in second.evaluation
""",
    "python-recipes.md": """
assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
assert [step for step, _ in tracked] == sorted(step for step, _ in tracked)
assert tracked[-1][1]["eval/return_mean"] == run.evaluation["return_mean"]
""",
    "from-stable-baselines3.md": """
assert -2000 < mean < 0
assert tuned.summary["status"] == "finished"
""",
}


@pytest.mark.parametrize("page", CHECKS)
def test_a_pages_blocks_run(script, page):
    text = (ROOT / "docs" / page).read_text()
    script("\n".join([*re.findall(r"```python\n(.*?)```", text, re.DOTALL), CHECKS[page]]))


@pytest.mark.parametrize(
    ("typed", "keyword"),
    [("td.Ppo(gam", "gamma="), ("td.train(num_e", "num_envs="), ("td.Run(num_e", "num_envs=")],
)
def test_jupyter_completes_settings(typed, keyword):
    completer = IPCompleter(InteractiveShell(), namespace={"td": td})
    with provisionalcompleter():
        assert keyword in [it.text for it in completer.completions(typed, len(typed))]


def test_the_notebook_trains_with_a_bar_plots_and_shows_a_recording():
    notebook = nbformat.read(ROOT / "python/quick-start.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "█ 50,176/50,000 steps" in printed.rpartition("\r")[2]
    assert {"image/png", "image/gif"} <= {kind for it in outputs for kind in it.get("data", ())}
