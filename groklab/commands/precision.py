"""What `--precision auto` means for the commands that train a study's runs."""

from pathlib import Path

from groklab.config.run_config import Precision
from groklab.study import ResultSet, Study


def study_precision(precision: Precision, study: Study, folder: Path) -> Precision:
    """That of the results folder, or else of the published runs, so that a rerun has their bytes."""
    if precision != "auto":
        return precision
    for results in (folder, study.published_folder):
        if (results / "set.json").exists():
            return ResultSet.open(results).settings.precision
    return "fp32"
