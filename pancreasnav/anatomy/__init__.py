"""Named structures: what they are called, how they are cleaned, and whether they can be true."""

from pancreasnav.anatomy.assembly import Corrections, Segment, assemble
from pancreasnav.anatomy.cohort import Cohort, Patient
from pancreasnav.anatomy.collection import Anatomy
from pancreasnav.anatomy.structure import Structure

__all__ = ["Anatomy", "Cohort", "Corrections", "Patient", "Segment", "Structure", "assemble"]
