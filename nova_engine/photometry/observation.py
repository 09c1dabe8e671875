"""The filter, the time and the exposure of an image, from the many ways in which headers give them."""

import re
from datetime import UTC, datetime, timedelta

import erfa
from astropy.io import fits

from nova_engine.io.hdus import card
from nova_engine.photometry.calibration import exposure_time, number

_MJD_ZERO, _JD_OF_MJD_ZERO, _DAY = datetime(1858, 11, 17, tzinfo=UTC), 2_400_000.5, 86_400
_LATEST_MJD = 100_000
"""Some missions write seconds in the cards where others write an MJD."""
_AHEAD_OF_TAI = {"TAI": 0.0, "TT": 32.184, "TDB": 32.184, "GPS": -19.0}
"""In seconds. TDB stays within 2 ms of TT."""
_FILTER_CARDS = ("FILTER", "FILTNAM1", "FILTER1", "FILTER2", "BAND", "FPA.FILTER", "ESO INS FILT1 NAME")
_EMPTY_SLOT = re.compile(r"clear\w*|open|air|none|empty", re.IGNORECASE)


def observation_cards(header: fits.Header) -> dict[str, str | float]:
    """Return those of FILTER, EXPTIME (seconds), MJD-OBS (the start) and MJD-AVG (the middle) that are known.

    The times are in UTC.
    """
    seconds = exposure_time(header)
    start = _mjd(header, "MJD-BEG", "EXPSTART", "MJDSTART") or _date(header, "DATE-BEG") or _start(header)
    end = _mjd(header, "MJD-END", "EXPEND", "MJDEND") or _date(header, "DATE-END")
    middle = _mjd(header, "MJD-AVG", "EXPMID") or _date(header, "DATE-AVG")
    if start and not middle:
        middle = (start + end) / 2 if end and end > start else start + (seconds or 0) / (2 * _DAY)
    times = {name: _in_utc(mjd, header) for name, mjd in (("MJD-OBS", start), ("MJD-AVG", middle)) if mjd}
    cards = {"FILTER": _filter(header), "EXPTIME": seconds, **times}
    return {name: value for name, value in cards.items() if value}


def _filter(header: fits.Header) -> str:
    names = [value.strip() for name in _FILTER_CARDS if isinstance(value := card(header, name), str) and value.strip()]
    # Webb's narrow filters sit in its pupil wheel, behind a wide one.
    if re.fullmatch(r"F\d{3}[NMW]", pupil := str(card(header, "PUPIL"))):
        return pupil
    name = next((name for name in names if not _EMPTY_SLOT.fullmatch(name)), names[0] if names else "")
    return name.split(" DECam ")[0]  # DECam follows the band with a description of the glass.


def _mjd(header: fits.Header, *names: str) -> float | None:
    mjd = number(header, *names)
    return mjd if mjd and mjd < _LATEST_MJD else None


def _date(header: fits.Header, name: str, time: str = "") -> float | None:
    """Return the MJD of a card that holds a date, if it or `time` gives the time of day too."""
    text = str(card(header, name)).strip()
    if old := re.fullmatch(r"(\d\d)/(\d\d)/(\d{2,3})", text):  # FITS's form before 1999 counts years from 1900.
        text = f"{1900 + int(old[3])}-{old[2]}-{old[1]}"
    if ":" not in text:
        if not time:
            return None
        text += "T" + re.sub(r"^(\d):", r"0\1:", time)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _MJD_ZERO) / timedelta(days=1)


def _start(header: fits.Header) -> float | None:
    """Return the start from the most exact of the older cards. MJD-OBS is often rounded, or only the day."""
    times = (card(header, name) for name in ("TIME-OBS", "TAIHMS", "UTSTART", "UT-START", "UTC-OBS", "UT"))
    time = next((value.strip() for value in times if isinstance(value, str) and ":" in value), "")
    julian = number(header, "JD", "JD-OBS") or 0
    return (
        _date(header, "DATE-OBS", time)
        or _mjd(header, "MJD-OBS", "MJD")
        or (julian - _JD_OF_MJD_ZERO if julian > _JD_OF_MJD_ZERO else None)
        or _date(header, "DATE-OBS", "00:00")
    )


def _in_utc(mjd: float, header: fits.Header) -> float:
    system = str(card(header, "TIMESYS") or ("TAI" if "TAIHMS" in header else "UTC")).strip().upper()
    if system not in _AHEAD_OF_TAI:
        return mjd
    # astropy's Time would look online for new leap seconds.
    leap_seconds, _ = erfa.ufunc.dat(*erfa.jd2cal(_JD_OF_MJD_ZERO, mjd))
    return mjd - (_AHEAD_OF_TAI[system] + float(leap_seconds)) / _DAY
