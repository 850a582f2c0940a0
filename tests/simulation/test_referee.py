import numpy as np
import pytest

import manyarms as ma
from benchmarks.bench_verdicts import conclude_run


def test_conclude_is_simulated_as_served():
    simulation = conclude_run([0.03] * 4 + [0.0375], runs=30, trials=500_000)
    [result] = simulation.to_dict()["experiments"][0]["results"]
    assert result["verdict"]["winners"] == {"arm 5": 1.0}
    assert result["verdict"]["median_step"] <= 100_000
    assert result["regret"]["mean"] <= 500_000 * 0.8 * 0.0075 / 5


def test_a_verdict_waits_for_the_window_and_until_then_a_quarter_goes_to_the_loser():
    simulation = conclude_run([0.05, 0.5], runs=20, trials=8000, window="7d", per_day=1000)
    [result] = simulation.to_dict()["experiments"][0]["results"]
    assert 7000 < result["verdict"]["median_step"] < 7600
    assert result["shares"]["arm 1"] == pytest.approx(
        0.25 * result["verdict"]["median_step"] / 8000, abs=0.015
    )


class Greedy(ma.Algorithm):
    id = "last-arm-for-the-referee"

    def start(self, arms):
        return LastArm()


class LastArm:
    def weigh(self, context, eligible, out):
        out[-1] = 1

    def learn(self, context, arm, reward, probability, weight):
        pass


def test_runs_that_earn_are_judged_apart_and_keep_their_results():
    def simulated(verdicts):
        arms = [{"name": "a", "p": 0.1}, {"name": "b", "p": 0.9}]
        simulation = {"runs": 2, "trials": 600, "seed": 1, "verdicts": verdicts}
        config = {"simulation": simulation, "serving": {"floor": 0.5}}
        experiment = {"id": "e", "arms": arms, "algorithm": Greedy.id, "config": config}
        return ma.simulate({"experiments": [experiment]})

    judged, plain = simulated(None), simulated(False)
    [entry], [plain_entry] = (each.to_dict()["experiments"][0]["results"] for each in (judged, plain))
    assert entry.pop("verdict")["winners"] == {"b": 1.0}
    assert entry == plain_entry
    assert np.isfinite(next(iter(judged.experiments[0].calls.values())).steps).all()
