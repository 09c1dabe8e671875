"""How well a project's classes have been learned."""

import numpy as np
from astropy.table import Table

from nova_engine.classification.training import Examples, classify, cross_validated, train_classifier
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.project.classifying import project_examples
from nova_engine.project.project import Project

RECENT = 15
"""The number of latest labels whose effect tells whether more would help."""
_SETTLED = 0.03
"""Labels that change the class of fewer than this share of the sources have stopped helping."""


def confusion_table(
    project: Project, device: str = "auto", *, progress: Progress = silent, notify: Notify = warn
) -> Table:
    """Count how the labelled sources are classified when each is left out of the training.

    Parameters
    ----------
    project : Project
        The project whose class labels are used.
    device : str
        Where the model runs, if an image's sources have yet to be measured.
    progress : callable, optional
        Called with the share done, from 0 to 1, and a message.
    notify : callable, optional
        Is told of an image with class labels that cannot be read. The default is a warning.

    Returns
    -------
    astropy.table.Table
        A row for each class that has labels, named in the column "labelled as", and a column of counts for each class
        that they were taken for. `meta["accuracy"]` is the share that were right, or NaN with no labels, and
        `meta["summary"]` says that in words, and whether more labels would help.
    """
    return confusion_of(
        project_examples(project, device, progress, notify), [each.name for each in project.classes.all()]
    )


def confusion_of(examples: Examples, classes: list[str]) -> Table:
    """Make the table that `confusion_table` describes, with its rows and columns in the order of `classes`."""
    guesses = cross_validated(examples)
    rows = [name for name in classes if name in examples.names]
    table = Table({"labelled as": np.array(rows, str)})
    for name in (name for name in classes if name in rows or name in guesses):
        counts = [int((guesses[examples.names == row] == name).sum()) for row in rows]
        table.add_column(counts, name=name, rename_duplicate=True)
    if not len(examples):
        table.meta |= {"accuracy": np.nan, "summary": "No source has been given a class yet."}
        return table
    right = int((guesses == examples.names).sum())
    summary = f"Nova gets {right} of {len(examples)} class labels right when it has not seen them."
    table.meta |= {"accuracy": right / len(examples), "summary": f"{summary} {class_progress(examples)}".strip()}
    return table


def class_progress(examples: Examples) -> str:
    """Say how much the latest class labels have changed, or nothing while there are too few to tell."""
    if len(examples) < 2 * RECENT or not len(examples.unlabelled):
        return ""
    before, after = (classify(train_classifier(part), examples.unlabelled) for part in (examples[:-RECENT], examples))
    changed = float((before.names != after.names).mean())
    verdict = "more are unlikely to help" if changed < _SETTLED else "more will still help"
    return f"Your last {RECENT} class labels changed the class of {changed:.0%} of the sources, so {verdict}."
