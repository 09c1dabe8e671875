"""The jobs that measure sources, and write or send catalogues."""

from dataclasses import dataclass
from pathlib import Path

from astropy.table import Table

from nova_engine.catalog.formats import catalog_path, write_catalog
from nova_engine.errors import counted
from nova_engine.jobs.images import ImageJob
from nova_engine.jobs.job import Job, Lane
from nova_engine.label_files.tables import check_holds_no_image
from nova_engine.progress import Notify, Progress
from nova_engine.project.export import export, image_catalog


@dataclass(frozen=True)
class MeasureImage(ImageJob[Table]):
    """Return one image's catalogue, with the user's labels applied."""

    title = "Measuring"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> Table:
        return image_catalog(self.analysis())


@dataclass(frozen=True, eq=False)
class WriteTable(Job[int]):
    """Write rows of a catalogue to a file, and count them."""

    title = "Writing the catalogue"

    table: Table
    file: Path

    def run(self, progress: Progress, notify: Notify) -> int:
        check_holds_no_image(self.file)
        write_catalog(self.table, self.file)
        return len(self.table)

    def describe(self, result: int) -> str:
        return f"Wrote {counted(result, 'source')} to {self.file.name}."


@dataclass(frozen=True)
class SaveCatalog(ImageJob[int]):
    """Measure one image, write its catalogue to a file, and count the rows."""

    title = "Measuring"

    file: Path

    def run(self, progress: Progress, notify: Notify) -> int:
        return WriteTable(self.project, image_catalog(self.analysis()), self.file).run(progress, notify)

    def describe(self, result: int) -> str:
        return f"Wrote {counted(result, 'source')} to {self.file.name}."


@dataclass(frozen=True)
class SendCatalog(ImageJob[int]):
    """Send one image's catalogue by SAMP, and count the programs that took it."""

    title = "Sending the catalogue"

    def run(self, progress: Progress, notify: Notify) -> int:
        from nova_engine.catalog.samp import send_catalog

        name = self.project.images.get(self.image).name
        path = catalog_path(self.project.results.folder, name, (), suffix="vot")
        SaveCatalog(self.project, self.image, path).run(progress, notify)
        return send_catalog(path)

    def describe(self, result: int) -> str:
        return f"Sent to {result} of the programs on the SAMP hub."


@dataclass(frozen=True)
class ExportCatalogs(Job[list[Path]]):
    """Write the project's catalogues to a folder, and return their files."""

    title = "Writing catalogues"

    folder: Path
    format: str = "fits"
    model_only: bool = False
    combined: bool = False

    def run(self, progress: Progress, notify: Notify) -> list[Path]:
        return export(
            self.project,
            self.folder,
            format=self.format,
            model_only=self.model_only,
            combined=self.combined,
            progress=progress,
        )

    def describe(self, result: list[Path]) -> str:
        return f"Wrote {result[0].name if len(result) == 1 else f'{len(result)} catalogues'} to {self.folder.name}."


@dataclass(frozen=True)
class MeasureCompleteness(ImageJob[tuple[Table, str]]):
    """Inject stars, write the table and plot of their recovery, and return the table and its limits in words."""

    title = "Measuring the PSF"

    folder: Path

    def run(self, progress: Progress, notify: Notify) -> tuple[Table, str]:
        from nova_engine.evaluation.completeness import completeness, limits_in_words, write_completeness

        analysis = self.analysis()
        settings = analysis.settings
        detector = analysis.detector.at_threshold(settings.threshold)
        table = completeness(
            analysis.frame, detector, photometry=analysis.photometry, sep=settings.sep, progress=progress
        )
        write_completeness(table, self.folder, analysis.image.name)
        return table, limits_in_words(table)
