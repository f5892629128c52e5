"""Final spectra over the runs of every section: does N_eff tell the outcomes apart?"""

from collections.abc import Callable
from importlib import import_module

import numpy as np
from conditions import BASELINE, DATA_40, LR_3E3, MUON, NO_DECAY, TENTH_DECAY
from irrep_measures import final_spectrum
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from analysis import sources
from analysis.cells import final_n_eff
from analysis.criteria import n_eff_by_outcome
from analysis.gdn_hybrid import COLLAPSED, easier_runs
from analysis.markers import grid, legend_above
from groklab import Record
from groklab.algebra.spectrum import effective_number
from groklab.report import measures as m
from groklab.report.findings import Findings
from groklab.report.fragility import threshold
from groklab.report.labels import phrase
from groklab.report.ledger import Criteria
from groklab.report.plotting import INK, N_EFF, REFERENCE, irrep_name
from groklab.report.words import show
from groklab.study import NotRun, Runs

reproduction = import_module("01_reproduction")
data_fraction = import_module("02_data_fraction")
weight_decay = import_module("03_weight_decay")
lr_optimizer = import_module("04_lr_optimizer")
gdn_hybrid = import_module("05_gdn_hybrid")
optimizer_landscape = import_module("06_optimizer_landscape")
irrep_selection = import_module("07_irrep_selection")
findings = Findings()


SECTIONS = (
    reproduction,
    data_fraction,
    weight_decay,
    lr_optimizer,
    gdn_hybrid,
    optimizer_landscape,
    irrep_selection,
)


def conditions_here(runs: Runs) -> list[str]:
    """Those of the sections that follow the two studies."""
    return [name for script in SECTIONS for name in runs.names[script.SECTION.name]]


def d48_runs(runs: Runs) -> list[Record]:
    """Their finished runs on the baseline's group, once each."""
    task = BASELINE.config.task
    if not (
        records := runs.distinct(
            n for n in conditions_here(runs) if runs.conditions[n].config.task == task
        )
    ):
        raise NotRun
    return records


def source_outcomes(runs: Runs) -> tuple[list[float], list[float]]:
    on_d48 = [c for c in sources.STUDY_A if c.config.task == BASELINE.config.task]
    return n_eff_by_outcome([record for c in on_d48 for record in runs[c]])


def area(runs: Runs) -> float:
    """How often a run that groks ends at a lower N_eff than one that only memorises."""
    yes, no = source_outcomes(runs)
    return float(np.less.outer(yes, no).mean())


@findings.number("separation.auc")
def area_in_words(runs: Runs) -> str:
    return f"{area(runs):.1%}"


def within_the_ranges(runs: Runs) -> Criteria:
    """Over the study's D48 conditions, every run that groks has a final N_eff of at most 12; every
    run that only memorises has at least 20."""
    yes, no = source_outcomes(runs)
    yield yes[-1] <= threshold(COLLAPSED), f"grokked: {show(yes[0], 1)} to {show(yes[-1], 1)}"
    yield no[0] >= threshold(20), f"memorised only: {show(no[0], 1)} to {show(no[-1], 1)}"


@findings.conclusion(
    "A11",
    "The count of irreps tells runs that grok (3 to 11) from runs that do not (23 to 24).",
    "2.8 to 11.4; 22.9 to 23.7",
    hindsight="The first test checked the two ranges, and not the claim that N_eff separates the outcomes.",
    first=within_the_ranges,
)
def separates(runs: Runs) -> Criteria:
    """Over the study's D48 conditions, a run that groks ends at a lower N_eff than one that only
    memorises in at least 95% of pairs; every run that groks ends at 12 or less; every run that only
    memorises at 20 or more."""
    yield area(runs) >= threshold(0.95, origin=1), f"lower in {area_in_words(runs)} of pairs"
    yield from within_the_ranges(runs)


@findings.control(
    "A11c", "N_eff separates the outcomes under our controls too.", "our further runs"
)
def separates_everywhere(runs: Runs) -> Criteria:
    """Over the D48 runs of scripts 01 to 07, every run that groks ends below every run that only
    memorises."""
    easier_runs(runs)
    yes, no = n_eff_by_outcome(d48_runs(runs))
    yield yes[-1] < no[0], f"grokked up to {show(yes[-1], 1)}, memorised only from {show(no[0], 1)}"


@findings.figure(
    reproduction.SECTION,
    data_fraction.SECTION,
    weight_decay.SECTION,
    lr_optimizer.SECTION,
    gdn_hybrid.SECTION,
)
def final_spectra(runs: Runs) -> Figure:
    """Most runs that grok keep a few irreps, and seldom the same ones: each irrep's final share of
    the embedding in every baseline seed, and in seed 0 of other conditions. On the right is the final
    N_eff, with the step at which the run ends."""
    others = [
        NO_DECAY,
        TENTH_DECAY,
        DATA_40,
        LR_3E3,
        lr_optimizer.LR_1E2,
        MUON,
        lr_optimizer.MUON_FAST,
        gdn_hybrid.GDN_LAST,
        gdn_hybrid.GDN_FIRST,
        gdn_hybrid.PURE,
    ]
    records = runs[BASELINE] + [runs[c][0] for c in others if runs.finished(c)]
    spectra = [final_spectrum(record) for record in records]
    figure, (axes,) = grid(1, 1, 0.8 + 0.115 * len(records))
    image = axes.imshow(
        [s.power[1:] for s in spectra], cmap="Greens", norm=PowerNorm(0.5, 0), aspect="auto"
    )
    base = runs[BASELINE][0].config
    shown = ("fraction", "layers", "optimizer", "lr", "weight_decay")
    names = [
        phrase(r.config, [k for k in shown if getattr(r.config, k) != getattr(base, k)])
        or f"seed {r.config.seed}"
        for r in records
    ]
    axes.set_yticks(range(len(records)), names)
    labels = spectra[0].labels[1:]
    axes.set_xticks(range(len(labels)), list(map(irrep_name, labels)), rotation=90)
    for y, record in enumerate(records):
        axes.text(len(labels) - 0.3, y, final_n_eff([record]), fontsize=7, va="center")
    figure.colorbar(image, label="share of power", pad=0.03)
    return figure


def _outcomes(
    groups: dict[str, list[Record]], value: Callable[[Record], float], label: str
) -> Figure:
    """A histogram of this value for each outcome, with two groups of runs stacked."""
    outcomes: dict[str, Callable[[Record], bool]] = {
        "generalised": m.grokked,
        "only memorised": lambda r: m.memorised(r) and not m.grokked(r),
        "never fitted": lambda r: not m.memorised(r) and not m.grokked(r),
    }
    figure, panels = grid(1, 3, 1.7, sharex=True)
    edges = np.linspace(0, 1.001 * max(value(r) for found in groups.values() for r in found), 17)
    for axes, (outcome, has) in zip(panels, outcomes.items(), strict=True):
        values = [[value(r) for r in found if has(r)] for found in groups.values()]
        axes.hist(values, edges.tolist(), stacked=True, color=(REFERENCE, INK), label=[*groups])
        axes.set(title=f"{outcome} ({sum(map(len, values))})", xlabel=label)
        axes.locator_params("y", integer=True, nbins=4)
    panels[0].set_ylabel("runs")
    legend_above(figure, panels[0])
    return figure


@findings.figure(*(script.SECTION for script in SECTIONS if script is not optimizer_landscape))
def separation(runs: Runs) -> Figure:
    """A low N_eff goes with grokking, but the ranges overlap: histograms of the final N_eff of the
    D48 runs, by outcome."""
    records = d48_runs(runs)
    groups = {
        "attention alone": [r for r in records if "gdn" not in r.config.layers],
        "with GDN": [r for r in records if "gdn" in r.config.layers],
    }
    return _outcomes(groups, lambda r: m.final(r, "n_eff"), f"final {N_EFF}")


@findings.figure(reproduction.SECTION, optimizer_landscape.SECTION, irrep_selection.SECTION)
def separation_elsewhere(runs: Runs) -> Figure:
    """On other groups too, a low N_eff does not ensure generalisation: histograms of the final
    N_eff over a random embedding's, by outcome. Division mod 97 is no group, and is left out."""

    def share(r: Record) -> float:
        return m.final(r, "n_eff") / float(effective_number(r.spectrum().group.random_power))

    task = runs.first(BASELINE).config.task
    everything = runs.distinct(conditions_here(runs))
    if not (records := [r for r in everything if r["spectrum"] and r.config.task != task]):
        raise NotRun
    groups = {
        "Study B's MLP": [r for r in records if r.config.model == "mlp"],
        "transformers": [r for r in records if r.config.model != "mlp"],
    }
    return _outcomes(groups, share, f"final {N_EFF} / random")
