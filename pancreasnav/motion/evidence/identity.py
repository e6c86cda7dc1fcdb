"""Whether the inputs say that they are one patient's, and contours that they belong to their image."""

from collections.abc import Mapping

from pancreasnav.anatomy import Anatomy
from pancreasnav.errors import InputError
from pancreasnav.geometry import Image


def check_one_patient(scans: Mapping[str, Anatomy | Image | None]) -> None:
    """Refuse scans, given by their role, whose DICOM files name different patients."""
    named = {role: scan.patient_id for role, scan in scans.items() if scan is not None and scan.patient_id}
    first = next(iter(named), "")
    for role, patient in named.items():
        if patient != named[first]:
            raise InputError(
                f"The {first} and the {role} belong to different patients, going by their DICOM patient IDs. "
                "If only an anonymiser changed those, say so with --same-patient (same_patient=True)."
            )


def check_drawn_on(contours: Anatomy, image: Image | None, role: str) -> None:
    """Refuse contours that name another image or frame of reference than this image does."""
    if image is None:
        return
    other_frame = differ(contours.frame_of_reference, image.frame_of_reference)
    if other_frame or differ(contours.image_id, image.image_id):
        raise InputError(
            f"The {role} contours were drawn on another scan than the {role} image. "
            "Give the two that belong together."
        )


def differ(first: str | None, second: str | None) -> bool:
    """Whether two identifiers are both known, and are not the same."""
    return bool(first and second and first != second)
