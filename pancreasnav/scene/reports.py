"""Reports need two packages that Slicer does not bundle."""

import subprocess

import slicer.packaging
from slicer.i18n import tr as _

from pancreasnav.errors import InputError

_REQUIREMENTS = ["matplotlib>=3.9", "Jinja2>=3.1"]


def has_report_packages() -> bool:
    from packaging.requirements import Requirement

    return all(slicer.packaging.pip_check(Requirement(text)) for text in _REQUIREMENTS)


def ensure_report_packages() -> None:
    """Offer to install what is missing. Reports are written in a child process, so no restart is needed."""
    refusal = InputError(
        _("A report needs the Python packages matplotlib and Jinja2. Accept their installation while online.")
    )
    try:
        slicer.packaging.pip_ensure(_REQUIREMENTS, requester="PancreasNav", prompt_restart=False)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise refusal from error
    if not has_report_packages():
        raise refusal
