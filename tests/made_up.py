"""Records with known answers, and the study's real plan filled with them. Nothing is trained."""

import math
from pathlib import Path

from irrep_measures import candidates

from analysis.study import STUDY
from groklab import Record, RunConfig, Spectrum, group_of, make_task
from groklab.store.records import summarise
from groklab.study import ResultSet, Settings, name_of
from groklab.study.measurements import Measured

EQUATIONS = 1000  # on each side of the split


def shares(task, irreps=(), weight=0.97):
    """A random spectrum, with `weight` of it moved to these irreps in equal parts.

    An irrep is a label, or k for the kth that can win: ρ_k in a dihedral group.
    """
    group = group_of(make_task(task))
    if not irreps:
        return group.random_power.tolist()
    pool = candidates(Spectrum(group, group.random_power))
    chosen = group.indices([pool[k - 1] if isinstance(k, int) else k for k in irreps])
    power = (1 - weight) * group.random_power
    power[chosen] += weight / len(chosen)
    return power.tolist()


def jump(at, before, after):
    """A statistic that changes once, at this step, or never if that is None."""
    return lambda step: after if at is not None and step >= at else before


def record(
    config=None, t_memorise=300, t_grok=None, steps=None, test=None,
    early=(), lead=0.02, late=(), collapse=None, probes=None, **pages,
):  # fmt: skip
    """A run whose accuracies jump from 0 to 1 at its events, unless `test` gives the held-out one.

    It stops as its config says. The irreps `early` have a small `lead` until `collapse`, which is
    t_grok or else half-way; from then on `late` hold nearly all. `test` and each of `probes` are
    functions of the step, and `pages` replace those of the record.
    """
    config = config or RunConfig(precision="bf16", steps=10_000, stop_factor=None)
    if steps is None:
        stop = math.inf
        if t_grok is not None and config.stop_factor:
            stop = max(config.stop_factor * t_grok, t_grok + config.stop_margin)
        steps = int(min(config.steps, stop))
    evaluated, probed = (
        [*range(0, steps, every), steps] for every in (config.eval_every, config.probe_every)
    )
    curves = {"step": evaluated}
    for side, accuracy in (("train", jump(t_memorise, 0, 1)), ("test", test or jump(t_grok, 0, 1))):
        curves[f"{side}_correct"] = [round(EQUATIONS * accuracy(step)) for step in evaluated]
    content = {
        "data": {"train": EQUATIONS, "test": EQUATIONS},
        "curves": curves,
        "probes": {"step": probed} | {k: list(map(f, probed)) for k, f in (probes or {}).items()},
        "spectrum": None,
        "ablations": None,
        "streams": None,
    }
    if "spectrum" not in pages and config.model != "mlp" and not config.task.startswith("mod_div"):
        change = next(step for step in (collapse, t_grok, steps // 2) if step is not None)
        power = jump(change, shares(config.task, early, lead), shares(config.task, late))
        rows, labels = list(map(power, probed)), list(group_of(make_task(config.task)).labels)
        content["spectrum"] = {"labels": labels, "step": probed, "embedding": rows, "head": rows}
    content |= pages
    summary = summarise(config, content, steps, False)
    made = Record({"format": 1, "config": config.to_dict(), "summary": summary} | content)
    vars(made)["config"] = config  # which saves parsing it
    return made


class MadeUp(ResultSet):
    """Makes each record when it is first asked for."""

    def __init__(self, world, rest):
        super().__init__(Path("made-up"), Settings("bf16"))
        self.rest, self.made = rest, {}
        self.world = {
            name_of(condition): spec
            for key, spec in world.items()
            for condition in (key if isinstance(key, tuple) else [key])
        }

    def make(self, slot, spec):
        if not slot.is_measurement:
            return record(slot.config, **spec)
        return Measured.of(slot.config, spec["values"]) if "values" in spec else None

    def record(self, slot):
        if (key := (slot.condition.name, slot.run_id)) not in self.made:
            spec = self.world.get(slot.condition.name, self.rest)
            if isinstance(spec, list):
                spec = spec[slot.rank] if slot.rank < len(spec) else None
            spec = spec(slot) if callable(spec) else spec
            self.made[key] = None if spec is None else self.make(slot, spec)
        return self.made[key]


def runs(world=None, rest=None, study=STUDY):
    """`world` maps a condition, its name, or a tuple of those, to the arguments of `record`.

    They may be one dict for all seeds, a list by seed, or a function of the `Slot`. None is a run
    that has not been trained. `rest` is for every other condition, follow-ups included. A
    measurement's dict is {"values": ...}.
    """
    return study.runs(MadeUp(world or {}, rest))
