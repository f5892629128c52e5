"""The rule that tunes section 09's peers, on made-up runs whose best setting is known."""

import math

import made_up
import numpy as np
import pytest
from tuning import Course, Peer

from analysis.analogies import peers
from groklab import RunConfig
from groklab.study import NotRun, Runs, Section
from groklab.verify.verdicts import runs_behind


def recipe(**settings):
    return RunConfig(stop_factor=1, stop_margin=0, **settings)


PEER = Peer("it", recipe, [{"lr": 1 / 256, "weight_decay": 1}], ("lr", "weight_decay"))


def world(law, peer=PEER):
    """`law` gives a config's t_grok and the held-out accuracy that it has until then."""

    def run(slot):
        if (found := law(slot.config)) is None:
            return None
        t_grok = found[0] if found[0] <= slot.config.steps else None
        return {"t_grok": t_grok, "test": made_up.jump(t_grok, found[1], 1), "spectrum": None}

    return Runs(made_up.MadeUp({}, run), [Section("peers", "", [], follow_ups=peer.follow_ups)])


def distance(config, lr, decay):
    return abs(math.log2(config.lr / lr)) + abs(math.log2(config.weight_decay / decay))


@pytest.mark.parametrize("seed", range(4))
def test_tuning_finds_the_quickest_setting_and_has_tried_all_around_it(seed):
    lr, decay = 2.0 ** np.random.default_rng(seed).integers(-3, 4, size=2) * (1 / 256, 1)

    def law(config):
        return 500 + 250 * distance(config, lr, decay) if config.fraction == 0.3 else math.inf, 0

    course = Course(PEER, world(law))
    assert course.winners[0].settings == {"lr": lr, "weight_decay": decay}
    tried = [each.condition.config for each in course.tunings[0]]
    assert sum(c.fraction == 0.3 and distance(c, lr, decay) == 1 for c in tried) == 4
    assert [rung.config.lr for rung in course.rungs.values()] == [lr, lr]


def test_a_try_stops_once_it_cannot_win():
    course = Course(PEER, world(lambda config: (500 + 250 * distance(config, 1 / 256, 1), 0)))
    assert [each.condition.config.steps for each in course.tunings[0]] == [4000, 500, 500, 500, 500]
    assert len(course.winners) == 1 and min(course.rungs) == 0.03  # it never fails


def with_little_data(best):
    """Below 20%, a quarter of the decay gets furthest. It groks from 15%, but too late for a try."""

    def law(config):
        if config.fraction >= 0.2:
            return 500 + 250 * distance(config, 1 / 256, 1), 0
        off = distance(config, 1 / 256, 1 / 4)
        return 8000 if not off and config.fraction == 0.15 else math.inf, best / (1 + off)

    return law


def test_a_peer_is_tuned_again_where_it_first_fails_and_goes_on_from_there():
    runs = world(with_little_data(0.9))
    rungs = peers.ladder(runs, PEER)
    decays = {fraction: rung.config.weight_decay for fraction, rung in rungs.items()}
    assert decays == {0.3: 1, 0.2: 1, 0.15: 1 / 4, 0.1: 1 / 4}
    assert peers.need(runs, rungs) == (0.15, True, True)


def test_a_second_winner_that_stays_on_the_plateau_does_not_go_on():
    runs = world(with_little_data(0.09))
    assert Course(PEER, runs).winners[1].settings["weight_decay"] == 1 / 4
    assert peers.need(runs, peers.ladder(runs, PEER)) == (0.2, True, True)


def test_a_peer_has_no_least_fraction_until_its_second_tuning_is_over():
    law = with_little_data(0.9)
    runs = world(lambda c: None if c.fraction < 0.2 and c.weight_decay < 1 else law(c))
    assert peers.at_thirty(runs, PEER).config.fraction == 0.3
    with pytest.raises(NotRun):
        peers.ladder(runs, PEER)


def test_a_claim_on_the_least_fraction_rests_on_every_try():
    class Claim:
        def run(runs):
            yield peers.settled_need(runs, peers.ladder(runs, PEER)) < 1, ""

    runs = world(with_little_data(0.09))
    assert {slot.condition.name for slot in runs_behind(Claim, runs)} == set(runs.conditions)
