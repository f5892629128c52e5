"""Words for a run, taken from its config, so that a legend cannot disagree with its curve.

Every field has words. One that `PHRASES` does not list is given by its name and value.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any

from groklab.algebra.tasks import make_task
from groklab.config.run_config import RunConfig
from groklab.errors import InputError
from groklab.files import content_hash
from groklab.store.records import Record

OPTIMIZERS = {
    "adamw": "AdamW", "adam": "Adam", "sgd": "SGD", "momentum": "SGD with momentum",
    "nesterov": "Nesterov SGD", "rmsprop": "RMSprop", "muon": "Muon",
}  # fmt: skip
MODELS = {"mlp": "MLP", "nanda": "Nanda's transformer"}
PHRASES: dict[str, Callable[[Any], str]] = {
    "task": lambda spec: make_task(spec).name,
    "fraction": lambda share: f"{100 * share:g}% data",
    "train_pairs": lambda pairs: f"{len(pairs):,} given pairs" if pairs else "",
    "model": lambda model: MODELS.get(model) or _text(model),
    "layers": lambda layers: "–".join("GDN" if kind == "gdn" else kind for kind in layers),
    "d_model": "width {}".format,
    "n_heads": lambda heads: "1 head" if heads == 1 else f"{heads} heads",
    "d_mlp": "MLP width {}".format,
    "key_norm": lambda norm: f"{norm.upper()} keys",
    "optimizer": lambda optimizer: OPTIMIZERS.get(optimizer) or _text(optimizer),
    "lr": "lr {:g}".format,
    "aux_lr": "AdamW's lr {:g}".format,
    "weight_decay": "decay {:g}".format,
    "decay_start": "decay from {:,}".format,
    "decay_stop": lambda step: "decay throughout" if step is None else f"decay until {step:,}",
    "decay_families": lambda names: (
        "all modules" if len(names) == 4 else f"{' and '.join(names) or 'no module'} only"
    ),
    "decay_1d": lambda decays: "" if decays else "1-D spared",
    "muon_scope": lambda scope: "every matrix" if scope == "all" else "",
    "schedule": lambda name: "" if name == "constant" else _text(name),
    "batch_size": "batch {}".format,
    "sampler": lambda name: {"replacement": "", "full": "full batch"}.get(name, _text(name)),
    "scale_irreps": lambda labels: f"{_text(labels)} scaled" if labels else "",
    "scale_factor": "×{:g}".format,
    "scale_step": "at step {:,}".format,
    "favour_irreps": lambda labels: f"{_text(labels)} favoured" if labels else "",
    "favour_by": "by the {}".format,
    "favour_share": lambda share: f"{100 * share:g}% given up",
    "shuffle_irreps": lambda shuffled: "group shuffled" if shuffled else "",
    "precision": str,
    "parent": lambda run: f"branched at step {int(run.rpartition('@')[2]):,}" if run else "",
}
ALWAYS = ("task", "fraction", "optimizer", "lr", "weight_decay")
LONGEST = 60  # characters. Beyond that, labels leave out the values that are defaults
SEEDS = ("seed", "split_seed", "init_seed")
# These say how long a run is and how it is watched. They are named only to tell runs apart.
INCIDENTAL = (
    "steps", "stop_factor", "stop_margin", "threshold", "eval_every", "probe_every", "dense_until",
    "examine", "trace_ablations", "ablate_irreps", "probes", "device",
)  # fmt: skip


def phrase(config: RunConfig, names: Sequence[str]) -> str:
    """These settings of one run, in this order, without those that have no effect on it."""
    idle = {name for name in names if not config.applies(name)}
    if config.momentum is None:  # the optimizer's usual one
        idle.add("momentum")
    words = {name: _words(name, getattr(config, name)) for name in names if name not in idle}
    if config.optimizer == "muon" and {"weight_decay", "aux_decay"} & words.keys():
        # Muon leaves some parameters to an AdamW, so that one decay alone would mislead.
        words.pop("aux_decay", None)
        ours, theirs = config.weight_decay, config.aux_decay
        other = "" if ours == theirs else f" (AdamW's {theirs:g})"
        words["weight_decay"] = f"decay {ours:g}{other}"
    return ", ".join(filter(None, words.values()))


def describe(config: RunConfig) -> str:
    """The main settings of one run, all else that shapes it and is no default, and its seed."""
    return f"{shared([config])}, {_seed_words(config)}"


def shared(configs: Sequence[RunConfig]) -> str:
    """What `describe` says of all of these runs alike, without their seeds."""
    changed, differing = configs[0].changes(), _differing(configs, _main_fields())
    names = [n for n in _main_fields() if n not in differing and (n in ALWAYS or n in changed)]
    # Words can differ where a field does not, as those for the decay do between AdamW and Muon.
    return phrase(configs[0], [n for n in names if len({phrase(c, [n]) for c in configs}) == 1])


def _seed_words(config: RunConfig) -> str:
    split, init = config.seeds
    return f"seed {init}" if split == init else f"split seed {split}, init seed {init}"


def contrast(configs: Sequence[RunConfig]) -> list[str]:
    """For each config, the settings in which they differ, or if there are none, what is no default.

    Two have the same label only if they differ in nothing but their seeds.
    """
    names = _differing(configs, _main_fields())
    if len({phrase(c, ["weight_decay"]) for c in configs}) > 1:
        names = [name for name in _main_fields() if name in (*names, "weight_decay")]
    named = [names] * len(configs)
    if any(len(phrase(config, names)) > LONGEST for config in configs):
        named = [[name for name in _changed(config) if name in names] for config in configs]
    labels = list(map(phrase, configs, named))
    more = {
        label: _differing(rivals, INCIDENTAL) for label, rivals in _clashes(configs, labels).items()
    }
    labels = [
        phrase(config, own + more.get(label, []))
        or phrase(config, _changed(config))
        or phrase(config, ALWAYS[2:])
        for label, config, own in zip(labels, configs, named, strict=True)
    ]
    clashes = _clashes(configs, labels)  # two tables of one name, or two edits of a plug-in
    return [
        f"{label} [{_digest(config)}]" if label in clashes else label
        for label, config in zip(labels, configs, strict=True)
    ]


def labels_of(records: Sequence[Record], given: Iterable[str] | None = None) -> list[str]:
    """A label for each run: the one given, or else the settings in which the runs differ."""
    if given is None:
        return contrast([record.config for record in records])
    labels = [given] * len(records) if isinstance(given, str) else list(map(str, given))
    if len(labels) != len(records):
        raise InputError(f"there are {len(labels)} labels for {len(records)} runs")
    return labels


def by_label(
    records: Sequence[Record], given: Iterable[str] | None = None
) -> dict[str, list[Record]]:
    """The runs of each label of `labels_of`. A run that is given twice counts once."""
    groups: dict[str, dict[str, Record]] = {}
    for label, record in zip(labels_of(records, given), records, strict=True):
        groups.setdefault(label, {})[record.sha256] = record
    return {label: list(runs.values()) for label, runs in groups.items()}


def task_names(specs: Iterable[str]) -> dict[str, str]:
    """Each task's name, with a hash where different tasks share one."""
    names = {spec: make_task(spec).name for spec in set(specs)}
    uses = Counter(names.values())
    return {s: n if uses[n] == 1 else f"{n} [{content_hash(s)[:6]}]" for s, n in names.items()}


def _main_fields() -> list[str]:
    every = [field.name for field in fields(RunConfig) if field.name not in SEEDS + INCIDENTAL]
    return [name for name in dict.fromkeys([*PHRASES, *every]) if name in every]


def _changed(config: RunConfig) -> list[str]:
    """The main fields that are no default. On a CPU, the default precision stands for fp32."""
    changes = config.changes()
    return [n for n in _main_fields() if n in changes and (n, changes[n]) != ("precision", "fp32")]


def _differing(configs: Sequence[RunConfig], names: Iterable[str]) -> list[str]:
    return [name for name in names if len({repr(getattr(c, name, None)) for c in configs}) > 1]


def _digest(config: RunConfig) -> str:
    return content_hash({k: v for k, v in config.to_dict().items() if k not in SEEDS})[:6]


def _clashes(configs: Sequence[RunConfig], labels: Sequence[str]) -> dict[str, list[RunConfig]]:
    """The labels that stand for more than one set of settings, with their configs."""
    groups = defaultdict(list)
    for label, config in zip(labels, configs, strict=True):
        groups[label].append(config)
    return {label: group for label, group in groups.items() if len(set(map(_digest, group))) > 1}


def _words(name: str, value: Any) -> str:
    if name in PHRASES:
        return PHRASES[name](value)
    noun = name.replace("_", " ")
    if value is None or value is False or value == ():
        return f"no {noun}"
    return noun if value is True else f"{noun} {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return " & ".join(map(_text, value))
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:g}"
    return str(getattr(value, "label", value))  # a plug-in's is its name and arguments
