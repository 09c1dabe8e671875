"""Importing and exporting labels, with a dialog for a table that does not explain itself."""

from dataclasses import replace
from pathlib import Path

from magicgui.widgets import ComboBox, Container

from nova_engine.errors import NoVerdictError, UnknownColumnsError
from nova_engine.jobs.projects import ExportLabels, ImportLabels
from nova_engine.project.labels import Verdict
from nova_napari.widgets.questions import ask, ask_for_positions
from nova_napari.widgets.section import FileMode, Section


class LabelFiles:
    """Asks for a label file, and submits the job that reads or writes it."""

    def __init__(self, section: Section) -> None:
        self._section = section
        self.question: Container[ComboBox] | None = None
        """The choices of the last dialog."""

    def ask_to_import(self) -> None:
        from nova_engine.label_files.transfer import IMPORT_PATTERNS

        file_types = f"Tables and regions ({' '.join(IMPORT_PATTERNS)});;All files (*)"
        self._section.ask_for_path("Import labels", FileMode.ExistingFile, self._import, file_types)

    def ask_to_export(self) -> None:
        from nova_engine.label_files.transfer import LABEL_FORMATS

        file_types = f"Tables, or this image's DS9 regions (*{' *'.join(LABEL_FORMATS)})"
        self._section.ask_for_path("Export labels", FileMode.AnyFile, self._export, file_types)

    def _export(self, file: Path) -> None:
        section = self._section
        section.submit(
            ExportLabels(section.project, section.image.id, file if file.suffix else file.with_suffix(".csv"))
        )

    def _import(self, file: Path) -> None:
        self._submit(ImportLabels(self._section.project, self._section.image.id, file))

    def _submit(self, job: ImportLabels) -> None:
        self._section.submit(job, lambda result: None if isinstance(result, int) else self._ask(job, result))

    def _ask(self, job: ImportLabels, problem: UnknownColumnsError | NoVerdictError) -> None:
        def with_columns(columns: tuple[str, str], coordinates: str) -> None:
            self._submit(replace(job, columns=columns, coordinates=coordinates))

        def with_verdict(verdict: str) -> None:
            self._submit(replace(job, verdict=verdict))

        if isinstance(problem, UnknownColumnsError):
            self.question = ask_for_positions(self._section, job.file, problem.columns, with_columns)
        else:
            verdicts = [("Sources", Verdict.SOURCE.value), ("False detections", Verdict.REJECT.value)]
            text = f"{job.file.name} has no column of verdicts. What are its rows?"
            choices = [ComboBox(label="They are all", choices=verdicts)]
            self.question = ask(self._section, job.file.name, text, choices, with_verdict)
