"""The published runs, whole or in part, as the paper uses them."""

import json
import math
import re
from pathlib import Path
from statistics import median

import pytest
from matplotlib.figure import Figure

import groklab
from analysis import gdn_hybrid, rounding
from groklab import catalog
from groklab.commands import budget
from groklab.paper.generated_text import GeneratedText
from groklab.report import ledger, measures, plotting
from groklab.report.fragility import Trial
from groklab.store.provenance import is_portable
from groklab.study import ResultSet
from groklab.verify import audit, verdicts


def test_every_gdn_that_groks_flat_is_continued_as_far_as_the_paper_says():
    runs = catalog.published()
    longer = {(name, r.config.seed): r for name, r in gdn_hybrid.long_runs(runs)}
    assert longer
    for name in gdn_hybrid.script.EASIER.values():
        for seed, short in runs.finished(name).items():
            t_grok, long = short.summary["t_grok"], longer.get((name, seed), short)
            around = (t_grok, t_grok + short.config.probe_every) if t_grok else ()
            if around and all(short.spectrum(step).n_eff > 15 for step in around):
                assert long.summary["steps"] >= (min(6 * t_grok, 20_000) if seed else 10_000)
            seen = short["curves"]["test_correct"]
            assert long["curves"]["test_correct"][: len(seen)] == seen


def test_the_largest_move_by_rounding_counts_conditions_of_one_seed_too():
    runs, moves = catalog.published(), []
    for record in runs.distinct():
        first = rounding.FIRST["events"].get(record.config.run_id, [None, None])[1]
        now = record.summary["t_grok"]
        if first and now and rounding.kind_of(record) == "transformer":
            moves.append(max(first / now, now / first))
    assert rounding.compared(runs, "transformer") == f"{len(moves):,}"
    assert rounding.most(runs) == f"{max(moves):.1f}"


def test_every_published_run_is_portable_but_study_bs_with_the_default_kernels():
    runs = catalog.published()
    others = [r for r in runs.distinct() if not is_portable(runs.provenance(r))]
    assert [(r.config.model, r.config.fused) for r in others] == [("mlp", False)] * 36


def test_neighbouring_irreps_share_a_label_and_none_is_lost():
    axes = Figure().subplots()
    plotting.draw_spectrum(axes, catalog.published().first("baseline"))
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["parity", "$ρ_{2}$", "$ρ_{18}$, $ρ_{19}$"]


class Part(ResultSet):
    """Some of another set's runs."""

    def __init__(self, whole, ids):
        super().__init__(whole.folder, whole.settings)
        self.whole, self.ids = whole, ids

    def record(self, slot):
        return self.whole.record(slot) if slot.run_id in self.ids else None


@pytest.mark.parametrize("section", catalog.shipped().sections, ids=lambda section: section.name)
def test_one_sections_first_seeds_give_their_exhibits_and_break_no_other(section):
    whole = catalog.published()
    firsts = (
        whole.planned(name)[0] for name in [*whole.names[section.name], *section.measurements]
    )
    if not (trained := {slot.run_id for slot in firsts if whole.results.record(slot)}):
        pytest.skip("none of its runs has been trained yet")
    part = catalog.shipped().runs(Part(whole.results, trained))
    text = GeneratedText(catalog.shipped(), part)
    assert "Incomplete" in text.files()["notice.tex"]
    drawn = [figure for figure in text.figures if figure.build(part)]
    assert any(section.script in figure.scripts for figure in drawn)


def test_the_median_of_a_frame_is_the_papers_for_every_condition():
    runs = groklab.published()
    medians = runs.to_frame().groupby("condition").t_grok.median()
    assert medians.to_dict() == {name: measures.typical(runs[name]) for name in runs}
    assert medians.to_dict() == runs.summary().t_grok.to_dict()
    assert runs.summary("25% data").iloc[0, :4].tolist() == [3, 1, 275, math.inf]


def test_an_arm_is_one_condition_and_each_seed_has_its_name():
    runs = groklab.published()
    assert len(runs["brief draws"]) == 10
    assert runs["brief draws, s12"] == runs["brief draws, seed 12"] == runs["brief draws"][2:3]
    assert runs.summary("brief draws, s12").seeds.tolist() == [1]
    with pytest.raises(groklab.InputError, match="Did you mean 'brief draws'"):
        runs["brief draws, s2"]


def test_final_accuracy_and_frequencies_stand_beside_the_last_values():
    frame = groklab.published().to_frame("baseline", "Nanda et al").set_index("condition")
    baseline, nanda = frame.loc["baseline"], frame.loc["Nanda et al"]
    assert baseline.test_accuracy.min() < 0.95  # some run ends in a dip
    last_fifths = [
        r.accuracy("test")[r.steps >= 0.8 * r.steps[-1]] for r in groklab.published()["baseline"]
    ]
    assert baseline.final_test_accuracy.tolist() == pytest.approx(list(map(median, last_fifths)))
    assert baseline.final_test_accuracy.min() > 0.95  # which no run's final value does
    assert baseline.frequencies.isna().all()
    assert nanda.frequencies.tolist() == pytest.approx((nanda.n_eff / 2).tolist(), rel=1e-3)


def test_the_published_runs_as_a_table():
    runs = groklab.published()
    frame = runs.to_frame()
    assert set(frame.run_id) == {record.config.run_id for record in runs.distinct()}
    stored = [json.loads(Path(f, "record.json").read_text()) for f in frame.folder[::40]]
    assert frame.lr[::40].tolist() == [record["config"]["lr"] for record in stored]
    assert frame.last_step[::40].tolist() == [record["summary"]["steps"] for record in stored]

    # The baseline is first the reproduction's, and other sections share it.
    assert set(frame.section[frame.condition == "baseline"]) == {"01_reproduction"}
    part = runs.to_frame("03_weight_decay", "Muon 0.02", n=lambda record: record.task.n)
    assert set(part.condition) == {
        *filter(runs.finished, runs.names["03_weight_decay"]),
        "Muon 0.02",
    }
    assert part.section.unique().tolist() == ["03_weight_decay", "04_lr_optimizer"]
    assert set(part.n) == {96}
    with pytest.raises(groklab.InputError, match=r"'basline'.*Did you mean 'baseline'"):
        runs.to_frame("basline")


def test_a_plot_shades_the_losses_that_are_rounding():
    runs = groklab.published()
    (shaded,) = groklab.plot(runs.first("decay 0"), "train_loss").axes[0].patches
    assert shaded.get_y() + shaded.get_height() == pytest.approx(2**-23)
    assert not groklab.plot(runs.first("baseline"), "train_loss").axes[0].patches


def test_a_number_lists_the_seeds_that_it_scores(cli):
    report = json.loads(cli("check", "--explain", "prediction.hits", "--json")[1])
    assert [run["run"] for run in report["runs"]] == [f"baseline, seed {s}" for s in range(3, 10)]


def test_a_sample_covers_every_section_model_and_optimizer():
    every = audit.cases(catalog.published())

    def covered(cases):
        configs = [case.config for case in cases]
        kinds = {(c.model.partition("(")[0], c.layers, c.optimizer) for c in configs}
        return kinds | {section for case in cases for section in case.sections}

    first, again, other = (audit.sample(every, seed) for seed in (0, 0, 1))
    assert covered(first) == covered(other) == covered(every) and len(first) < len(every) / 5
    assert [c.name for c in first] == [c.name for c in again] != [c.name for c in other]


def test_published_runs_start_as_this_code_trains_them(cli):
    """One portable run of each optimizer, with each built-in model."""
    runs = catalog.published()
    portable = [case for case in audit.cases(runs) if not audit.passed_over(case, runs)]
    kinds = {(c.config.model, c.config.optimizer): c for c in portable if not c.config.plugins}
    names = [case.config.run_id for case in kinds.values()]
    status, output = cli("audit", "--jobs", 1, "--steps", 1, "--only", *names)
    assert status == 0 and f"OK: {len(names)} identical" in output


def test_the_runs_behind_a_claim_are_enough_to_plan_and_to_decide_it():
    whole = catalog.published()
    for claim in (c for c in ledger.claims(whole) if c.part in budget.WORTH):
        behind = verdicts.runs_behind(claim, whole)
        part = catalog.shipped().runs(Part(whole.results, {slot.run_id for slot in behind}))
        assert all(part.run_named(slot.name) for slot in behind), claim.id
        assert not behind or Trial(part).run(claim.run) == Trial(whole).run(claim.run), claim.id


def test_a_claims_command_retrains_its_runs_and_no_others(cli):
    report = json.loads(cli("check", "--explain", "A3", "--json")[1])
    assert report["command"] == "groklab all --only 'decay 0' 'decay 0.1' baseline"
    listed = cli("all", "--only", *report["conditions"], "--dry-run", "--precision", "bf16")[1]
    assert set(re.findall(r"dihedral48-\S+", listed)) == {run["id"] for run in report["runs"]}


def test_a_follow_ups_command_starts_with_the_run_that_it_is_designed_from(cli):
    report = json.loads(cli("check", "--explain", "boost at init, Muon seed 1", "--json")[1])
    assert report["conditions"] == ["boost at init, Muon seed 1", "Muon, split 1, init 1"]
    status, listed = cli("all", "--only", *report["conditions"], "--dry-run", "--precision", "bf16")
    assert status == 0 and re.findall(r"dihedral48-\S+", listed) == [report["runs"][1]["id"]]
