"""How well Nova classifies sources, and how much its queue finds, with answers simulated from truth tables."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from common import arguments, errors_per_100, positions, print_table, script
from scipy.spatial import KDTree

import nova_engine as nova
from nova_engine.classification.training import classify
from nova_engine.project.analysis import Analysis
from nova_engine.project.classifying import _features_result, image_features, project_classifier
from nova_engine.review.cases import cases_of
from nova_engine.sources import Sources
from nova_napari.classifying import _learn

SEEDS = range(5)
CLEAR_SNR = 15
EDGE_ON = 0.65
"""The axis ratio, as seen, below which the simulated user calls a galaxy elongated."""
PAGE = 5
"""The queue is made again after this many answers."""


def stars_and_galaxies(shared: Path, _scratch: Path) -> None:
    detector, folder = nova.Detector(), shared / "sets/stripe82-ugriz"
    found, truth = detector.catalog(folder / "r.fits.fz"), Table.read(folder / "reference.csv")
    places = SkyCoord(found["ALPHA_J2000"], found["DELTA_J2000"], unit="deg")
    row, apart, _ = places.match_to_catalog_sky(SkyCoord(truth["ra"], truth["dec"], unit="deg"))
    scored = (apart.arcsec < 1) & (truth["r"][row] < 22) & (truth["saturated"][row] == 0)
    rows = [["Stripe 82, r < 22", scored.sum(), 100 * float((found["CLASS"] != truth["kind"][row])[scored].mean())]]
    for field, least_snr in (("space", CLEAR_SNR), ("survey", CLEAR_SNR), ("survey", 5), ("crowded", 5), ("nebula", 5)):
        wrong = []
        for image in sorted((shared / "fields" / field).glob("*.fits")):
            found, truth = detector.catalog(image), Table.read(image.with_suffix(".truth.csv"))
            row = true_rows(truth, positions(found))
            wrong.extend((found["CLASS"] != truth["kind"][row])[(row >= 0) & (truth["snr"][row] > least_snr)])
        rows.append([f"{field}, S/N > {least_snr}", len(wrong), 100 * float(np.mean(wrong))])
    print_table(["star or galaxy, with no labels", "sources", "wrong in 100"], rows)


def true_rows(truth: Table, points: np.ndarray) -> np.ndarray:
    """Return the row of the true source that each point lies on, or -1."""
    distance, row = KDTree(positions(truth)).query(points)
    return np.where(distance < truth["radius"][row], row, -1)


@dataclass(frozen=True)
class Field:
    """A project of some of a field's frames, with a simulated user."""

    folder: Path
    project: nova.Project

    @classmethod
    def of(cls, shared: Path, name: str, scratch: Path, frames: tuple[str, ...]) -> Field:
        folder = shared / "fields" / name
        place = Path(tempfile.mkdtemp(dir=scratch))
        return cls(folder, nova.Project.create(place, [folder / f"{frame}.fits" for frame in frames]))

    def truth(self, image: str) -> Table:
        return script(self.folder.parents[1], "score").read_truth(self.folder / f"{image[:2]}.truth.csv")

    def analysis(self, image: str) -> Analysis:
        return Analysis(self.project, self.project.find_image(image))

    def forget(self) -> None:
        while self.project.labels.undo():
            pass

    def true_classes(self, image: str, points: np.ndarray, least_snr: float = 0) -> np.ndarray:
        """Return "point", "round" or "elongated" for each place, or "" where there is no such source."""
        truth = self.truth(image)
        row = true_rows(truth, points)
        names = np.select([truth["kind"] == "star", truth["b"] < EDGE_ON * truth["a"]], ["point", "elongated"], "round")
        return np.where((row >= 0) & (truth["snr"][row] > least_snr), names[row], "")

    def give_classes(self, points: np.ndarray) -> None:
        for (x, y), name in zip(points + 1, self.true_classes("00", points), strict=True):
            nova.mark(self.project, "00", x, y, "source" if name else "reject", str(name) or None)

    def answer(self, image: str, x: float, y: float) -> bool:
        """Say whether a 0-based place holds a source, and return whether that shows a mistake of the model's."""
        truth, listed = self.truth(image), self.analysis(image).detections().accepted.centres
        last = np.array(self.project.find_image(image).shape[::-1]) - 1
        (x, y), listed = np.clip([x, y], 0, last), listed.clip(0, last)
        scored = truth.meta.get("scored")
        if scored is not None and not scored[tuple(np.rint([y, x]).astype(int).clip(0, np.array(scored.shape) - 1))]:
            nova.mark(self.project, image, x + 1, y + 1, "unsure")
            return False
        [row] = true_rows(truth, np.array([[x, y]]))
        is_listed = np.hypot(*(listed - (x, y)).T).min() < 1e-3
        too_faint = row >= 0 and not is_listed and not truth["required"][row]
        nova.mark(self.project, image, x + 1, y + 1, "unsure" if too_faint else "source" if row >= 0 else "reject")
        return row < 0 if is_listed else row >= 0 and not too_faint and row not in true_rows(truth, listed)

    def answer_queue(self, count: int, seed: int) -> int:
        """Answer the queue, a page at a time, and return the number of mistakes that it brought up."""
        pages = (nova.review_queue(self.project, PAGE, seed=seed) for _ in range(count // PAGE))
        return sum(self.answer(image, x - 1, y - 1) for page in pages for image, x, y, *_ in page)


def own_classes(shared: Path, scratch: Path) -> None:
    rows = []
    for name in ("space", "survey"):
        field, other = (Field.of(shared, name, scratch, (frame,)) for frame in ("00", "01"))
        found = other.analysis("01").detections()
        features = image_features(other.analysis("01"))[found.scored.score >= found.threshold]
        wanted = other.true_classes("01", found.accepted.centres, CLEAR_SNR)
        points = field.analysis("00").detections().accepted.centres
        clear = points[field.true_classes("00", points, CLEAR_SNR) != ""]
        right: dict[str, list[float]] = {}
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            shuffled = rng.permutation(clear)
            one_of_each = shuffled[np.unique(field.true_classes("00", shuffled), return_index=True)[1]]
            for way, first, pages in (
                ("30 clear sources", shuffled[:30], 0),
                ("3 + 25 from the queue", one_of_each, 25 // PAGE),
                ("3 + 25 at random", [*one_of_each, *rng.permutation(points)[:25]], 0),
                ("3 + 75 at random", [*one_of_each, *rng.permutation(points)[:75]], 0),
            ):
                field.forget()
                field.give_classes(np.array(first))
                for _ in range(pages):
                    field.give_classes(positions(nova.review_queue(field.project, PAGE, seed=seed)))
                guesses = classify(project_classifier(field.project), features).names
                right.setdefault(way, []).append(100 * (guesses == wanted)[wanted != ""].mean())
        rows.append([name, *(float(np.mean(each)) for each in right.values())])
    print_table(["% right on another frame", *right], rows)


def mistakes(shared: Path, scratch: Path) -> None:
    rows = []
    for names in (("dirty", "nebula", "jump", "real-ogle"), ("survey", "space", "guider", "defocus", "real-m67")):
        for name in names:
            field = Field.of(shared, name, scratch, ("00", "01"))
            by_queue = field.answer_queue(40, seed=0)
            field.forget()
            # Uncertainty sampling asks about the scores nearest the threshold, above S/N 6.
            doubts = []
            for image in ("00", "01"):
                cases, threshold = cases_of(field.analysis(image)), field.analysis(image).detections().threshold
                cases = cases[cases.snr > 6]
                doubts += zip(abs(cases.score - threshold), [image] * len(cases), cases.x, cases.y, strict=True)
            rows.append([name, sum(field.answer(*place) for _, *place in sorted(doubts)[:40]), by_queue])
        rows.append([f"these {len(names)}", *np.sum([row[1:] for row in rows[-len(names) :]], axis=0)])
    print_table(["mistakes found in 40 answers", "uncertainty sampling", "the queue"], rows)


def retraining(shared: Path, scratch: Path) -> None:
    field, rows = Field.of(shared, "jump", scratch, ("00", "01")), []
    listed = [(image, *xy) for image in ("00", "01") for xy in field.analysis(image).detections().accepted.centres]

    def errors(model: Path) -> float:
        for frame in ("02", "03"):
            catalog = nova.Detector(model).catalog(field.folder / f"{frame}.fits", photometry=None)
            catalog.write(scratch / f"{frame}.cat.fits", overwrite=True)
        field.forget()
        field.project.models.use(0)
        return errors_per_100(shared, field.folder, scratch, ["02", "03"])

    before = errors(field.project.models.current())
    for seed in SEEDS:
        field.answer_queue(50, seed)
        by_queue = errors(nova.retrain(field.project, seed=seed))
        for row in np.random.default_rng(seed).permutation(len(listed))[:100]:
            field.answer(*listed[row])
        rows.append([f"seed {seed}", before, by_queue, errors(nova.retrain(field.project, seed=seed))])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table(["errors per 100 on jump", "before Retrain", "50 from the queue", "100 at random"], rows)


def speed(shared: Path, scratch: Path) -> None:
    """Time what the panel does after a class label, on a frame's detections repeated until there are 100,000."""
    field = Field.of(shared, "space", scratch, ("00",))
    analysis = field.analysis("00")
    found, features = analysis.detections(), image_features(analysis)
    field.give_classes(found.accepted.centres[:100])
    copies = 100_000 // len(found.accepted) + 1
    scored = Sources.join(found.scored.shifted(*(512 * np.array(divmod(copy, 18)))) for copy in range(copies))
    analysis.result("detections").store(scored.arrays | {"threshold": found.threshold})
    many = replace(found, scored=scored)
    _features_result(analysis, many).store({"features": np.tile(features, (copies, 1))})
    for _ in range(2):  # The first pass imports scikit-learn.
        start = time.process_time()
        names = _learn(analysis, many, field.project.labels.on(1)).result.names
    milliseconds = 1000 * (time.process_time() - start)
    print_table(
        ["detections", "candidates", "ms to learn and classify"], [[len(many.accepted), len(names), milliseconds]]
    )


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (stars_and_galaxies, own_classes, mistakes, speed, retraining)}
    folder, chosen = arguments(__doc__, list(PARTS))
    for part in chosen:
        with tempfile.TemporaryDirectory() as temporary:
            PARTS[part](folder, Path(temporary))
