"""The review queue, and the search for look-alikes, as tables over a whole project."""

import numpy as np
from astropy.table import Table

from nova_engine.classification.training import train_classifier
from nova_engine.errors import NovaError
from nova_engine.network.model_paths import model_checksum
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.project.class_report import class_progress
from nova_engine.project.classifying import project_examples
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.project import ImageReference, Project
from nova_engine.review.pool import Pool
from nova_engine.review.questions import AUDIT_EVERY, Question, Topic, next_questions
from nova_engine.review.ranking import precision_in_words
from nova_engine.review.similar import similar_questions

_COLUMNS = {"image": str, "X_IMAGE": float, "Y_IMAGE": float, "SCORE": float, "reason": str}


def review_queue(
    project: Project,
    count: int = 20,
    device: str = "auto",
    seed: int = 0,
    about: str = "all",
    *,
    progress: Progress = silent,
    notify: Notify = warn,
) -> Table:
    """List the unlabelled places where the model is most likely to be wrong, or where the class is in doubt.

    The list depends on every label so far, so a few short queues find more than one long one.

    Parameters
    ----------
    project : Project
        The project.
    count : int
        The number of places.
    device : str
        "auto", "cpu", "cuda" or "mps".
    seed : int
        The seed with which the audited detections are drawn.
    about : {"all", "mistakes", "classes"}
        What to ask about. With "all", classes are asked about once a label has a class.
    progress : callable, optional
        Called with the share done, from 0 to 1, and a message.
    notify : callable, optional
        Is told of images that cannot be read. The default is a warning.

    Returns
    -------
    astropy.table.Table
        The columns image, X_IMAGE, Y_IMAGE (in pixels, from 1), SCORE and reason, in the order of asking. `meta` has
        sentences under "precision" and, where they apply, "progress" (whether answers still help) and "visit".
    """
    if about not in list(Topic):
        raise NovaError(f"The queue asks about {', '.join(Topic)}, and not about '{about}'.")
    rng = np.random.default_rng([seed, project.labels.edits_made()])
    pool = Pool.gather(project, count // AUDIT_EVERY + 1, rng, device, progress, notify, at_least=count)
    examples = project_examples(project, device, progress, notify)
    queue = next_questions(project, pool, count, train_classifier(examples), Topic(about))
    table = _table(project, queue.questions)
    table.meta["precision"] = precision(project)
    if advice := f"{queue.progress} {class_progress(examples)}".strip():
        table.meta["progress"] = advice
    if queue.worth_visiting:
        image, quadrant = queue.worth_visiting
        table.meta["visit"] = f"{project.images.get(image).name}, {quadrant.value.lower()}"
    return table


def more_like_this(
    project: Project,
    image: ImageReference,
    x_image: float,
    y_image: float,
    count: int = 20,
    device: str = "auto",
    *,
    progress: Progress = silent,
    notify: Notify = warn,
) -> Table:
    """List the unlabelled places in a project that look most like one source.

    Parameters
    ----------
    project : Project
        The project.
    image : str or Path
        The name or path of the image that the source lies on.
    x_image, y_image : float
        The source's position in pixels, counted from 1.
    count : int
        The number of places.
    device : str
        "auto", "cpu", "cuda" or "mps".
    progress, notify : callable, optional
        As for `review_queue`.

    Returns
    -------
    astropy.table.Table
        The columns of `review_queue`, with the most alike first.
    """
    place = float(x_image) - 1, float(y_image) - 1
    return _table(
        project, similar_questions(project, project.find_image(image), place, count, device, progress, notify)
    )


def precision(project: Project) -> str:
    """State the precision of the model in use. Only audited answers count, as the others were chosen for doubt."""
    return precision_in_words(*project.labels.audit(model_checksum(project.models.current())))


def _table(project: Project, questions: list[Question]) -> Table:
    index = ImageIndex(project.images.all())
    names = {image: index.reference(project.images.get(image)) for image in {each.image for each in questions}}
    rows = [(names[each.image], each.x + 1, each.y + 1, each.score, each.reason) for each in questions]
    return Table(rows=rows, names=list(_COLUMNS), dtype=list(_COLUMNS.values()))
