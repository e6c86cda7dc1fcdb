"""How each kind of structure moves, before a cohort or the day itself says otherwise."""

import re
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tissue:
    """Typical values from one day to the next. Lengths are standard deviations along each axis.

    `mobility` is its breathing amplitude as a share of the duodenum's, and `softness` its share in the
    deformation of the tissue round it. `slide_mm` is motion of its own, and `reshape_mm` the filling and
    contouring that move its outline but not its neighbours. After its own rigid fit, an outline further
    than `stranger_mm` (RMS) from the planned one is not the same organ.
    """

    mobility: float
    softness: float
    slide_mm: float
    reshape_mm: float
    stranger_mm: float


_SKELETON = Tissue(0.0, 0.1, 0.4, 0.6, 4.0)
_GUT = Tissue(1.0, 1.0, 2.5, 1.5, 12.0)
_BOWEL = Tissue(0.8, 1.0, 5.0, 4.0, 25.0)
_VEIN = Tissue(0.85, 1.0, 1.0, 0.7, 8.0)
_ARTERY = Tissue(0.35, 0.7, 1.0, 0.7, 8.0)
_GLAND = Tissue(0.75, 1.0, 1.0, 0.7, 6.0)
_LUNG = Tissue(0.8, 0.5, 6.0, 3.0, np.inf)
_UNKNOWN = Tissue(0.6, 1.0, 3.0, 1.5, 15.0)

_TISSUES = {
    "liver": Tissue(1.19, 1.0, 1.7, 0.8, 5.5),
    "spleen": Tissue(1.15, 1.0, 2.0, 0.8, 4.0),
    "gallbladder": Tissue(1.1, 1.0, 2.0, 1.5, 8.0),
    "duodenum": Tissue(1.0, 1.0, 1.5, 1.2, 7.0),
    "aorta": Tissue(0.1, 0.3, 0.6, 0.6, 5.0),
    "inferior_vena_cava": Tissue(0.5, 0.7, 1.2, 1.0, 6.0),
    "esophagus": Tissue(0.5, 0.7, 1.5, 1.0, 8.0),
    "gtv": Tissue(0.75, 1.0, 1.0, 0.3, 6.0),
    "spinal_cord": _SKELETON,
    "kidney_left": Tissue(1.12, 1.0, 2.0, 0.7, 3.0),
    "kidney_right": Tissue(1.35, 1.0, 2.0, 0.7, 3.0),
    **dict.fromkeys(("stomach", "stomach_and_duodenum"), _GUT),
    **dict.fromkeys(("small_bowel", "colon"), _BOWEL),
    **dict.fromkeys(("pancreas", "adrenal_gland_left", "adrenal_gland_right"), _GLAND),
    **dict.fromkeys(("arteries", "celiac_artery", "superior_mesenteric_artery"), _ARTERY),
    **dict.fromkeys(("splenic_artery", "hepatic_artery", "gastroduodenal_artery"), _VEIN),
    **dict.fromkeys(("portal_vein_and_splenic_vein", "portal_vein", "splenic_vein", "veins"), _VEIN),
    **dict.fromkeys(("superior_mesenteric_vein", "portal_confluence", "ampulla"), _VEIN),
    **dict.fromkeys(("common_bile_duct", "pancreatic_duct"), _VEIN),
}
_BY_WORD = (
    ({"vertebra", "vertebrae", "vb", "spine", "spinalcanal", "autochthon", "iliopsoas"}, _SKELETON),
    ({"lung", "lungs"}, _LUNG),
    ({"bowel", "jejunum", "ileum"}, _BOWEL),
    ({"fiducial", "fiducials", "marker", "markers", "clip", "clips", "stent"}, _GLAND),
)


def tissue_of(name: str) -> Tissue:
    words = words_of(name)
    return _TISSUES.get(name) or next((tissue for known, tissue in _BY_WORD if known & words), _UNKNOWN)


def words_of(name: str) -> set[str]:
    """The runs of letters in a name, so that `PTV_5040` and `ptv2` both say "ptv"."""
    return set(re.findall(r"[^\W\d_]+", name.casefold()))
