import numpy as np
import pytest
from series import draw, save, star_list
from skies import distances

import nova_engine

SIDE = 128
_PLACES, _FLUX = star_list(13, SIDE, spacing=19, brightest=1e5, faintest=1e4)
STARS, DEFECT, TRANSIENT = _PLACES[:11], _PLACES[11], _PLACES[12]
DITHERS = np.array([[0, 0], [4, 1], [-3, 4], [1, -5]])


def project_of(folder, dithers):
    """Each frame has a defect that looks like a star, and the second has a transient."""
    paths = []
    for frame, dither in enumerate(dithers):
        flux = [*_FLUX[:12], _FLUX[12] * (frame == 1)]
        pixels = draw(np.vstack([STARS + dither, DEFECT, TRANSIENT + dither]), flux, SIDE, seed=frame)
        paths.append(save(folder / f"{frame}.fits", pixels))
    return nova_engine.Project.create(folder / "project", paths)


def test_stars_are_marked_a_defect_is_rejected_and_a_transient_is_left(nova, tmp_path):
    project = project_of(tmp_path, DITHERS)
    assert "44 sources and 4 defects" in nova("label-from-frames project").output
    for image, dither in zip(project.images.all(), DITHERS, strict=True):
        labels = project.labels.on(image.id)
        assert labels.automatic.all()
        assert distances(STARS + dither, labels.sources).max() < 0.5
        assert distances(labels.rejections, DEFECT[None]) < 0.5
        assert distances(TRANSIENT + dither, labels.points) > 5
    project.labels.undo()
    assert project.labels.counts() == {}


def test_the_users_own_labels_win(tmp_path):
    project = project_of(tmp_path, DITHERS)
    nova_engine.mark(project, "0.fits", *STARS[0] + 1, "reject")
    nova_engine.mark(project, "0.fits", *DEFECT + 1, "source")
    for _ in range(2):  # A second run replaces the first one's labels.
        assert nova_engine.label_from_other_frames(project) == (4, 40, 3)
    assert sum(project.labels.counts().values()) == 45


def test_frames_that_are_not_dithered_teach_nothing(tmp_path):
    project = project_of(tmp_path, 0 * DITHERS)
    with pytest.raises(nova_engine.NovaError, match="cannot be told from a defect"):
        nova_engine.label_from_other_frames(project)
