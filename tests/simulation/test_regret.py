"""Quick forms of the regret benchmark. Tolerances are three standard errors."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import banditbench, bench_regret


@pytest.mark.parametrize("rates", bench_regret.AUER)
def test_ucb1_is_under_auer_s_bound(rates):
    regret, bound = bench_regret.auer(rates, trials=20_000, runs=20)
    assert 0.05 * bound < regret < bound


@pytest.mark.parametrize(("name", "published"), banditbench.PUBLISHED.items())
def test_banditbench_with_its_own_reward_sequences(name, published):
    regrets = banditbench.regrets(name, 200, banditbench.shared_luck())
    assert regrets.mean() == pytest.approx(published, abs=3 * stats.sem(regrets))


def test_thompson_agrees_with_plain_numpy():
    assert (
        stats.ttest_ind(banditbench.regrets("thompson", 300), banditbench.numpy_thompson(300)).pvalue > 0.003
    )


def test_conductrics_example():
    test, auto = bench_regret.conductrics(300)
    assert test.mean() == pytest.approx(1.31, abs=0.005 + 3 * stats.sem(test))
    assert auto.mean() - 3 * stats.sem(auto) > 1.66


def test_auto_loses_fewer_clicks_than_thompson_on_real_headlines(public_data):
    tests = bench_regret.headline_tests(public_data)
    assert len(tests) == 1907
    thompson, auto = bench_regret.clicks_lost(tests[::16], ["thompson", "auto"], runs=10)
    excess = auto - 0.8 * thompson
    assert excess.mean() < 3 * stats.sem(excess)
    assert auto.mean() < 0.9 * thompson.mean()


def test_auto_does_not_get_stuck_in_long_runs():
    auto, thompson = bench_regret.long_run(bench_regret.LONG_RUNS["apart"], runs=40)
    assert auto.mean() < thompson.mean() + 3 * stats.sem(auto - thompson)
    assert np.quantile(auto, 0.95) < 2 * np.quantile(thompson, 0.95)
