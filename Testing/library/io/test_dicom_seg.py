import highdicom
import numpy as np
import pytest
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

import pancreasnav as pn
from pancreasnav.geometry import Grid
from pancreasnav.geometry.rigid import turn_about
from Testing.library.io.dicom_files import write_series
from Testing.library.io.files import CENTRE, GRID, label_map, voxels_on

ODD = Grid((39, 35, 24), turn_about(CENTRE, (0.2, 0, 0.1)) @ GRID.affine)  # frames do not end on whole bytes


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_by_highdicom_comes_back_voxel_for_voxel(tmp_path, kind):
    labels = label_map(ODD)
    labels[:, :, 9] = 0
    descriptions = [
        highdicom.seg.SegmentDescription(number, label, codes.SCT.Organ, code, "MANUAL")
        for number, label, code in ((1, "Segment 1", codes.SCT.Stomach), (2, "GTV", codes.SCT.Mass))
    ]
    identity = (generate_uid(), 1, generate_uid(), 1, "test", "test", "1", "1")
    images = write_series(tmp_path / "ct", ODD)
    highdicom.seg.Segmentation(images, labels.T, kind, descriptions, *identity).save_as(tmp_path / "seg.dcm")
    anatomy = pn.read_anatomy(tmp_path / "seg.dcm")
    assert list(anatomy) == ["gtv", "stomach"]
    assert np.array_equal(voxels_on(anatomy["stomach"], ODD), labels == 1)
    assert np.array_equal(voxels_on(anatomy["gtv"], ODD), labels == 2)
    assert pn.io.write_anatomy(anatomy, tmp_path / "rs.dcm", tmp_path / "seg.dcm") == []
