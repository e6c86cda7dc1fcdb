"""Telling scans apart without carrying their DICOM identifiers around."""

import hashlib
import re

_PREFIX = "dicom-"


def anonymous(identifier: str | None) -> str | None:
    """A digest of a DICOM UID, which could be traced to the patient. Any other text stays as it is."""
    if identifier and re.match(r"\d+(\.|$)", identifier):  # some exporters put letters in a UID
        return _PREFIX + hashlib.sha256(identifier.encode()).hexdigest()[:24]
    return identifier or None


def is_from_dicom(identifier: str | None) -> bool:
    return (anonymous(identifier) or "").startswith(_PREFIX)
