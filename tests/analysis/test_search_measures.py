"""The study's measurements of the search."""

import math

from search_measures import least_count, least_fraction, search

from groklab import RunConfig, discover, make_split


def test_the_search_is_measured_on_a_runs_own_split():
    found = search("cyclic:50", 0.3, seed=0)
    assert found["completed"] == found["accuracy"] == 1 and found["rank"] >= 12
    seen, least = least_fraction("cyclic:50", 0.3, seed=0).values()
    assert seen < least < 0.3

    def train_at(fraction):
        return make_split(RunConfig(task="cyclic:50", fraction=fraction)).train

    assert discover(50, train_at(least)).rank > 0
    assert len(train_at(seen).unique()) == 50 > len(train_at(seen - 1 / 2500).unique())


def test_bisection_ends_within_a_twentieth_above_the_threshold():
    assert 299.5 <= least_count(lambda count: count >= 300, 10, 5000) <= 315
    assert math.isnan(least_count(lambda count: count >= 300, 10, 299))
