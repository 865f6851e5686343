"""The bundled experiments reach their marks on a GPU. The emulator is too slow for these."""

from pathlib import Path

import pytest
from runs import Run


@pytest.mark.parametrize(
    ("name", "mark"), [("dqn", 475), ("ppo", 475), ("sac", -200), ("dqn-catch", 0.9)]
)
def test_a_bundled_experiment_learns(name, mark, tmp_path):
    text = (Path(__file__).parents[2] / f"{name}.ron").read_text()
    scores = []
    # On the CPU, too, about one seed in ten falls short.
    for seed in [1001, 1002, 1003]:
        settings = [f"seed={seed}", "evaluation=(every: AtEnd, episodes: 100)"]
        scores.append(Run(tmp_path / str(seed), text, settings).train().summary()["return_mean"])
        print(name, scores)
        if scores[-1] >= mark:
            return
    pytest.fail(f"{scores} are all under {mark}")
