"""The named numbers of the controls and interventions."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from statistics import median

from analysis import cells, controls, hypotheses, outcomes, shrinkage
from analysis import measures as m
from analysis import selection as s
from analysis.ledger import percent, show
from analysis.tables_ledger import kernels
from groklab import Record
from groklab.study import NotRun, Runs

Named = Iterator[tuple[str, Callable[[], str]]]


def named(runs: Runs) -> Named:
    parts = _shrinkage, _annealing, _gdn, _wider_grid, _losses, _interventions, _choice, _reach
    for part in parts:
        yield from part(runs)


def _of(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def _shrinkage(runs: Runs) -> Named:
    def exponent(optimizer: str, factor: str) -> str:
        fit = shrinkage.exponents(shrinkage.grid_runs(runs, optimizer))
        return shrinkage.interval(fit[factor]) if fit else "undefined"

    def fitted(optimizer: str) -> str:
        return str(sum(map(m.memorised, shrinkage.grid_runs(runs, optimizer))))

    for optimizer in shrinkage.GRIDS:
        yield f"exponent.{optimizer}.runs", partial(fitted, optimizer)
        for factor in ("lr", "shrinkage"):
            yield f"exponent.{optimizer}.{factor}", partial(exponent, optimizer, factor)


def _annealing(runs: Runs) -> Named:
    def dips(name: str, annealed: str) -> str:
        end = runs.first(annealed).summary["steps"]
        return percent(hypotheses.late_dips(runs.first(name), end))

    for annealed, constant in hypotheses.COSINE.items():
        yield f"{annealed}.late", partial(dips, annealed, annealed)
        yield f"{annealed}.late.constant", partial(dips, constant, annealed)


def _gdn(runs: Runs) -> Named:
    def group(kind: str) -> list[Record]:
        if kind == "attention":
            return [r for name in controls.GDN_SETTINGS.values() for r in runs[name]]
        if kind == "long":
            return [r for _, r in controls.long_gdn(runs)]
        return [r for r in controls.pure_gdn(runs) if r.config.key_norm == kind]

    def grokked(kind: str) -> str:
        return _of(list(map(m.grokked, group(kind))))

    def n_eff(kind: str) -> str:
        return cells.measured(group(kind), partial(m.at_grok, name="n_eff"))

    def slowdown() -> str:
        ratios = [
            m.slowdown(runs[controls.gdn_name(setting, norm)], runs[attention])
            for setting, attention in controls.GDN_SETTINGS.items()
            for norm in controls.KEY_NORMS
        ]
        return cells.spread(ratios, partial(show, digits=1))

    yield "gdn.grokked", lambda: _of(list(map(m.grokked, controls.pure_gdn(runs))))
    yield "gdn.slowdown", slowdown
    yield "gdn.long.runs", lambda: str(len(group("long")))
    yield "gdn.long.collapsed", lambda: str(sum(m.final(r, "n_eff") <= 12 for r in group("long")))
    for kind in (*controls.KEY_NORMS, "attention"):
        yield f"gdn.{kind}.grokked", partial(grokked, kind)
        yield f"gdn.{kind}.neff-at-grok", partial(n_eff, kind)


def _wider_grid(runs: Runs) -> Named:
    def groks(optimizer: str) -> str:
        records = outcomes.wide_runs(runs, optimizer)
        return _of([outcomes.classify(r, every_epoch=True).kind == "grokking" for r in records])

    for optimizer in outcomes.WIDE_RATES:
        yield f"wide.{optimizer}.groks", partial(groks, optimizer)


def _losses(runs: Runs) -> Named:
    def before_jump(name: str, sets: slice) -> str:
        records = hypotheses.traced(runs)
        values = [v for r in records for v in s.ablation_at(r, name, s.before_jump(r))[sets]]
        return show(median(values), 2)

    for kind in ("restricted", "excluded"):
        yield f"{kind}.leading", partial(before_jump, f"{kind}_loss", slice(1))
        yield f"{kind}.random", partial(before_jump, f"{kind}_loss", slice(1, None))

    def first_seed(name: str) -> str:
        reference = hypotheses.traced(runs)[0]
        return show(s.restricted_before_jump(runs.first(name), reference), 2)

    yield "restricted.decay", partial(first_seed, "baseline")
    yield "restricted.no-decay", partial(first_seed, s.NO_DECAY_TRACE)


def _interventions(runs: Runs) -> Named:
    def follows(action: str, moment: str) -> str:
        pairs = s.interventions(runs, action, moment)
        return _of([s.target_wins(r) == (action == "boost") for _, r in pairs])

    def slowdown(action: str, moment: str) -> str:
        ratios = [m.slowdown([r], [c]) for c, r in s.interventions(runs, action, moment)]
        return cells.spread(ratios, partial(show, digits=2))

    def accuracy(optimizer: str) -> str:
        pairs = s.interventions(runs, "boost", "memorisation")
        chosen = [(c, r.config.scale_step) for c, r in pairs if c.config.optimizer == optimizer]
        return cells.spread([m.at(c, "test", step) for c, step in chosen], percent)

    def other_core() -> str:
        pairs = [pair for design in designs for pair in s.interventions(runs, *design)]
        return _of([kernels(runs, c) != kernels(runs, r) for c, r in pairs])

    def twins() -> str:
        """Two conditions with one seed and recipe, so that only the core can set them apart."""
        times = sorted(m.event(runs.first(name)) for name in ("Muon 0.02", s.grid_cell(0, 0)))
        return " and ".join(map(show, times))

    designs = list(product(("boost", "suppress"), s.MOMENTS))
    yield "interventions.other-core", other_core
    yield "interventions.twins", twins
    for optimizer in ("muon", "adamw"):
        yield f"interventions.{optimizer}.accuracy", partial(accuracy, optimizer)
    for action, moment in designs:
        yield f"{action}.{moment}.follows", partial(follows, action, moment)
        yield f"{action}.{moment}.slowdown", partial(slowdown, action, moment)


def _choice(runs: Runs) -> Named:
    def overlap(shared: str) -> str:
        if not (pairs := s.grid_pairs(runs)[shared]):
            raise NotRun("baseline")
        return f"{s.mean_overlap(pairs):.2f}"

    def p_value(shared: str) -> str:
        return f"{s.grid_test(runs, shared):.4f}"

    for shared in ("split", "init", "neither", "both, other optimizer"):
        yield f"overlap.{shared}", partial(overlap, shared)
    for shared in ("split", "init"):
        yield f"overlap.{shared}.p", partial(p_value, shared)


def _reach(runs: Runs) -> Named:
    def share(measure: Callable[[Record], float], name: str) -> str:
        return percent(measure(runs.first(name)))

    for name in s.REACH:
        yield f"reach.{name}.hits", partial(share, s.hits, name)
        yield f"reach.{name}.chance", partial(share, s.chance, name)
