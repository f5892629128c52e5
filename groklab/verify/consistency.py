"""What must hold within any record that training wrote, whatever its hash says."""

import math
import re
from collections.abc import Iterator

import numpy as np

from groklab.algebra.groups import group_of
from groklab.store.records import Record

DIGITS = 1e-3  # losses and norms are logged to four digits
SHARE = 0.5e-5  # and shares to five decimals
SPARE_CLASSES = 2  # a model may have a logit for the operator and the equals sign
LOG_LOSSES = ("cross_entropy", "cross_entropy64", "stablemax")


def impossibilities(record: Record) -> Iterator[str]:
    """Each thing in the record that no run could have logged."""
    if uneven := list(_uneven_columns(record)):
        yield from uneven
        return
    for rule in (_sizes, _schedule, _scores, _spectra, _norms, _hashes):
        yield from rule(record)


def _uneven_columns(record: Record) -> Iterator[str]:
    pages = {"hashes": None} | record.content  # old records have none
    for page in ("curves", "probes", "spectrum", "ablations", "hashes"):
        columns = pages[page] or {}
        for name in sorted(columns.keys() - {"labels", "dims", "irreps"}):
            if (found := len(columns[name])) != (steps := len(columns["step"])):
                yield f"{page}/{name} has {found} entries for {steps} steps"


def _sizes(record: Record) -> Iterator[str]:
    train = record.config.n_train
    sizes = train, len(record.task.equations) - train
    if (logged := (record["data"]["train"], record["data"]["test"])) != sizes:
        yield f"data has {logged} equations to train on and hold out, but its config gives {sizes}"


def _schedule(record: Record) -> Iterator[str]:
    config, summary, steps = record.config, record.summary, record["curves"]["step"]
    if config.parent:  # it holds its parent's evaluations as well
        return
    last = summary["steps"]  # which a run that diverged may not have logged
    if list(range(0, last, config.eval_every)) != steps[: -1 if steps[-1] == last else None]:
        yield f"curves/step is not every {config.eval_every} steps up to {last}"
    if summary["status"] == "finished":
        if steps[-1] != last:
            yield f"curves/step ends at {steps[-1]}, but the run at {last}"
        if (end := config.last_step(summary["t_grok"])) != last:
            yield f"it ends at step {last}, but with t_grok {summary['t_grok']} it must at {end}"


def _scores(record: Record) -> Iterator[str]:
    curves, classes = record["curves"], record.task.n + SPARE_CLASSES
    for side in ("train", "test"):
        accuracy, loss = record.accuracy(side), np.array(curves[f"{side}_loss"], dtype=float)
        least, most = np.full(len(loss), -math.inf), np.full(len(loss), math.inf)
        # A branch's earlier losses may be of another kind, and a plug-in's can be anything.
        kind = None if record.config.parent else record.config.loss.partition("@")[0]
        if kind in LOG_LOSSES:
            # A wrong answer leaves the right one half the probability at most, and a right one
            # has at least an even share. Nothing bounds the loss of a wrong answer from above.
            least = (1 - accuracy) * math.log(2)
            if not record.config.plugins:
                most[accuracy == 1] = math.log(classes)
        elif kind == "mse" and not record.config.plugins:
            least = (1 - accuracy) / (2 * classes)
        possible = (least * (1 - DIGITS) <= loss) & (loss <= most * (1 + DIGITS))
        if record.config.parent:  # with another loss than its parent's, it has none for those steps
            possible |= np.isnan(loss)
        if len(wrong := np.flatnonzero(~possible | (accuracy < 0) | (accuracy > 1))):
            i = wrong[0]
            yield (
                f"at step {curves['step'][i]}, {side} accuracy {accuracy[i]:.1%} with loss "
                f"{loss[i]:g} is impossible (impossible evaluations: {len(wrong)})"
            )


def _spectra(record: Record) -> Iterator[str]:
    if not (spectrum := record["spectrum"]):
        return
    group = group_of(record.task)
    if (spectrum["labels"], spectrum["dims"]) != (list(group.labels), group.dims.tolist()):
        yield f"spectrum/labels and dims are not those of {record.task.name}"
    size = len(group.labels)
    rows = [
        (f"{matrix} at step", step, row)
        for matrix in ("embedding", "head")
        for step, row in zip(spectrum["step"], spectrum[matrix], strict=True)
    ]
    rows += [("stream of layer", view["layer"], view["power"]) for view in record["streams"] or ()]
    for name, place, row in rows:
        if row and (len(row) != size or min(row) < 0 or abs(sum(row) - 1) > size * SHARE + 1e-9):
            yield (
                f"the spectrum of the {name} {place} is not {size} shares that sum to 1: "
                f"it has {len(row)}, from {min(row):g}, that sum to {sum(row):.5g}"
            )
            return


def _norms(record: Record) -> Iterator[str]:
    probes = record["probes"]
    if record.config.plugins or "norm_total" not in probes:
        return
    total = np.array(probes["norm_total"], dtype=float)
    modules = [v for k, v in probes.items() if k.startswith("norm_") and k != "norm_total"]
    parts = np.linalg.norm(np.array(modules, dtype=float), axis=0)
    if len(wrong := np.flatnonzero(abs(parts - total) > 2 * DIGITS * total)):
        i = wrong[0]
        yield f"at step {probes['step'][i]}, norm_total is {total[i]:g}, but its parts give {parts[i]:.4g}"


def _hashes(record: Record) -> Iterator[str]:
    if not (table := record.content.get("hashes")):
        return
    steps, summary = table["step"], record.summary
    if steps != sorted(set(steps)) or not 0 <= steps[0] <= steps[-1] <= summary["steps"]:
        yield f"hashes/step does not rise within the run's {summary['steps']} steps"
    if wrong := [h for h in table["weights"] if not re.fullmatch("[0-9a-f]{12}", str(h))]:
        yield f"hashes/weights has {wrong[0]!r}, which is not twelve hex digits"
    if not record.config.parent:
        # A run that was resumed from an old checkpoint has none before that.
        due = {*record["probes"].get("step", ()), summary["t_grok"]} - {None, *steps}
        if missing := [step for step in due if step > steps[0]]:
            yield f"hashes has none for step {min(missing)}"
