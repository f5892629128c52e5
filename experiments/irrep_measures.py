"""Which irreps a run ends with, and which are ahead on the way. Scripts and analysis share these."""

import numpy as np

from groklab import Record, Spectrum
from groklab.report.measures import is_final, once


@once
def final_spectrum(record: Record, matrix: str = "embedding") -> Spectrum:
    """Each irrep's median share over the run's final steps."""
    steps, power = record.power(matrix)
    shares = np.median(power[is_final(record, steps)], axis=0)
    return Spectrum(record.spectrum().group, shares / shares.sum())


def candidates(spectrum: Spectrum) -> list[str]:
    """The irreps that can win: all but the one-dimensional ones, if the group has others."""
    least = min(2, spectrum.dims.max())
    return [
        label
        for label, dim in zip(spectrum.labels[1:], spectrum.dims[1:], strict=True)
        if dim >= least
    ]


@once
def winners(record: Record) -> frozenset[str]:
    """The final leading irreps, less the one-dimensional ones of a group that has larger ones."""
    spectrum = final_spectrum(record)
    return frozenset(spectrum.leading) & frozenset(candidates(spectrum))


@once
def ranking(record: Record, step: float) -> tuple[str, ...]:
    """The candidate irreps at a step, by share over random share, largest first."""
    spectrum = record.spectrum(step)
    lead = dict(zip(spectrum.labels, spectrum.power / spectrum.dims**2, strict=True))
    return tuple(sorted(candidates(spectrum), key=lambda label: -lead[label]))


def overlap(a: frozenset[str], b: frozenset[str]) -> float:
    """Jaccard index."""
    return len(a & b) / max(1, len(a | b))
