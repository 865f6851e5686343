"""A shop orders a perishable good each morning, from a forecast of the day's demand."""

import csv
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

DAYS, PRICE, COST = 14, 2.0, 1.0


class Shop(gymnasium.Env[Any, Any]):
    observation_space = gymnasium.spaces.Box(0, np.inf, (2,))  # the stock and the forecast
    action_space = gymnasium.spaces.Box(0, 20, (1,))  # the order

    def __init__(self, path: str, split: str) -> None:
        with Path(path).open(newline="", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["split"] == split]
        days = [[float(row["forecast"]), float(row["demand"])] for row in rows]
        self.fortnights = np.reshape(days, (-1, DAYS, 2))
        self.played = 0
        self.noise = 1.0  # How much of the forecast's error is real. The curriculum sets it.

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.days = self.fortnights[self.played % len(self.fortnights)]
        self.played += 1
        self.day, self.stock, self.profit, self.most = 0, 0.0, 0.0, 0.0
        return self.observe(), {}

    def step(self, action: Any) -> Any:
        forecast, actual = self.days[self.day]
        demand, order = forecast + self.noise * (actual - forecast), float(action[0])
        sold = min(self.stock + order, demand)
        self.stock = (self.stock + order - sold) / 2  # Half of what is left spoils.
        reward = PRICE * sold - COST * order
        self.day, self.profit = self.day + 1, self.profit + reward
        self.most += (PRICE - COST) * demand
        share = self.profit / self.most
        info = {"is_success": share >= 0.85, "share_of_best": share}
        return self.observe(), reward, self.day == DAYS, False, info

    def observe(self) -> Any:
        return np.array([self.stock, self.days[self.day % DAYS, 0]], np.float32)

    def state_dict(self) -> dict[str, int]:
        return {"played": self.played}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.played = state["played"]
