"""Running Sparse Generation with a model on an image."""

from collections.abc import Iterable

from nova_engine.detection.extended import extended_at, find_extended
from nova_engine.detection.scales import main_scale
from nova_engine.detection.search import scan_at
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.network.decoding import dense_proposals
from nova_engine.network.model import Model
from nova_engine.sparse_generation.clicks import PROPOSAL_FLOOR, MaskedClicks
from nova_engine.sparse_generation.fitting import fit_parameters
from nova_engine.sparse_generation.staircase import DEFAULTS, Parameters


def ellipses_at(model: Model, image: Exposure, clicks: Floats, parameters: Parameters = DEFAULTS) -> Ellipses:
    """Return an ellipse for each (x, y) click. A click on the centre of an extended source gets that source's."""
    if not len(clicks):
        return Ellipses.empty()
    found = _masked_clicks(model, image, clicks).ellipses(parameters, model.network.device)
    for extended in find_extended(model, image, main_scale(model, image)):
        rows = extended_at(extended, clicks)
        found = found.with_geometry(extended[rows[rows >= 0]], rows >= 0)
    return found


def fit_to_known(model: Model, examples: Iterable[tuple[Exposure, Ellipses]]) -> Parameters:
    """Fit the method's parameters on images whose sources have known ellipses."""
    pairs = [(_masked_clicks(model, image, known.centres), known) for image, known in examples]
    if not pairs:
        return DEFAULTS
    masked, known = zip(*pairs, strict=True)
    return fit_parameters(MaskedClicks.join(list(masked)), Ellipses.join(known), model.network.device)


def _masked_clicks(model: Model, image: Exposure, clicks: Floats) -> MaskedClicks:
    proposals = scan_at(model, image, main_scale(model, image), dense_proposals, PROPOSAL_FLOOR, near=clicks)
    return MaskedClicks.of(clicks, proposals, image.snr_image if model.pretrained else None)
