"""The classes of the sources on show, which are learned again whenever a label changes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from psygnal import Signal

from nova_engine.annotation import editing
from nova_engine.classification.classifier import Classification, Classifier
from nova_engine.classification.training import Examples, classify, train_classifier
from nova_engine.errors import NovaError, counted
from nova_engine.jobs.review import MeasureFeatures
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.classes import SourceClass
from nova_engine.project.classifying import stored_examples, stored_features
from nova_engine.project.curation import labels_of
from nova_engine.project.labels import ImageLabels, Verdict
from nova_napari.background import Background
from nova_napari.controller import Controller
from nova_napari.editing import Editor


@dataclass(frozen=True)
class _Learned:
    classes: list[SourceClass]
    counts: dict[str, int]
    examples: Examples
    classifier: Classifier | None
    result: Classification | None
    is_complete: bool


class Classifying:
    """Follows the image on show and the project's labels, and colours the outlines."""

    changed = Signal()

    def __init__(self, controller: Controller, editor: Editor) -> None:
        self._controller, self._editor, self._overlays = controller, editor, controller.overlays
        self.classes: list[SourceClass] = []
        self.counts: dict[str, int] = {}
        """The number of labels of each class."""
        self.examples: Examples | None = None
        self.classifier: Classifier | None = None
        self.result: Classification | None = None
        """It has a row for each row of `overlays.detections.scored`, or is None until those have been measured."""
        self._background = Background()
        self._analysis: Analysis | None = None
        self._state: object = None
        self._measured_for: object = None
        self._overlays.changed.connect(self._follow)

    @property
    def is_busy(self) -> bool:
        return self._background.is_busy

    @property
    def colours(self) -> dict[str, str]:
        return {each.name: each.colour for each in self.classes}

    def named_by(self, key: str) -> str:
        """Return the name of the class that has this key."""
        project = self._controller.project
        for each in project.classes.all() if project else ():
            if each.key == key:
                return each.name
        raise NovaError(f"No class has the key {key}. Add one in the Label tab.")

    def give(self, name: str) -> None:
        """Give a class to the selected sources, or with no selection to the inspected one."""
        editor, analysis = self._editor, self._overlays.analysis
        sources = editor.selection if editor.has_selection else editor.focus
        if not (analysis and sources):
            raise NovaError(f"Click a source or select some first, and then call them {name}.")
        edit = partial(editing.label_sources, analysis.project, analysis.image, sources, Verdict.SOURCE, name)
        editor.edit_selection(edit, lambda _count: f"Labelled {counted(len(sources), 'source')} as {name}.")

    def _follow(self) -> None:
        overlays = self._overlays
        analysis, found, labels = overlays.analysis, overlays.detections, overlays.labels
        if analysis is not self._analysis:
            self._analysis, self.result = analysis, None
        elif self._state == (found is not None, overlays.labels_version, found and found.threshold):
            return
        self._state = found is not None, overlays.labels_version, found and found.threshold
        if analysis and labels:
            self._background.run(partial(_learn, analysis, found, labels), self._take)
        else:
            self._background.cancel()

    def _take(self, learned: _Learned) -> None:
        self.classes, self.counts = learned.classes, learned.counts
        self.examples, self.classifier, self.result = learned.examples, learned.classifier, learned.result
        if self.result:
            self._overlays.show_classes(self.result.names, self.colours)
        analysis, state = self._analysis, (self._analysis, self._state)
        # Features are asked for once in each state, so that a job that fails is not repeated without end.
        if analysis and self._overlays.detections and not learned.is_complete and self._measured_for != state:
            job = MeasureFeatures(analysis.project, analysis.image.id)
            if job not in self._controller.jobs.under_way():
                self._measured_for = state
                self._controller.jobs.submit(job, self._learn_again)
        self.changed.emit()

    def _learn_again(self, _result: None) -> None:
        self._state = None
        self._follow()


def _learn(analysis: Analysis, found: Detections | None, labels: ImageLabels) -> _Learned:
    project = analysis.project
    examples, is_complete = stored_examples(project)
    classifier = train_classifier(examples)
    learned = _Learned(project.classes.all(), project.classes.counts(), examples, classifier, None, False)
    # The features belong to the project's threshold, which the slider changes only when it is let go.
    stored = Analysis(project, analysis.image, analysis.model).stored_detections() if found else None
    if not (found and stored) or (features := stored_features(analysis, stored)) is None:
        return learned
    given = np.zeros(len(features), labels.class_names.dtype)
    if (labels.class_names != "").any():
        listed = found.scored.score >= found.threshold
        given[listed] = np.append(labels.class_names, "")[labels_of(found.accepted, labels)]
    return replace(learned, result=classify(classifier, features).with_labels(given), is_complete=is_complete)
