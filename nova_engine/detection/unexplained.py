"""Noticing that detection has failed: bright light that looks like a star, and that no listed source explains."""

from nova_engine.sources import Sources

UNEXPLAINED_SNR = 10.0
"""No peak of the noise reaches this S/N, and a person sees a star of it at a glance."""
LEAST_SCORE = 0.05
"""Such a peak keeps at least this score, so that it is among the candidates that are stored and reviewed."""
_TOLERATED_SHARE, _TOLERATED = 0.02, 2
"""Any frame has a few such peaks, on the spikes and wings of its brightest stars."""


def unexplained_light(candidates: Sources, threshold: float) -> Sources:
    """Return the candidates under the threshold that a bright star would fit well."""
    return candidates[(candidates.score < threshold) & (candidates.star_snr > UNEXPLAINED_SNR)]


def unexplained_notices(unexplained: int, listed: int) -> tuple[str, ...]:
    """Return a warning if so much light is unexplained that the catalogue cannot be trusted."""
    if unexplained <= (_TOLERATED + _TOLERATED_SHARE * listed) * bool(listed):
        return ()
    return (
        f"Bright, star-like peaks that are not listed: {unexplained:,}, beside {listed:,} sources that are. "
        "The catalogue may be incomplete. The review queue starts with these peaks.",
    )
