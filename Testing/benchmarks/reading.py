"""Reading and writing files: agreement with other programs, and speed."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import pancreasnav as pn
from pancreasnav.anatomy import Structure
from pancreasnav.geometry import Grid, Image
from pancreasnav.geometry.rigid import pose
from pancreasnav.io.voxels.nifti import write_nifti
from pancreasnav.parallel import run_tasks
from Testing.benchmarks.measuring import markdown, run_command, run_python, seconds
from Testing.data import REAL_DATA
from Testing.library.io.peers import dciodvfy_errors, dice, plastimatch_masks, tcia_scans

_SEGMENTATIONS = (
    "totalsegmentator/*/segmentations",
    "totalsegmentator_output/example_seg*",
    "pants/*.nii.gz",
    "amos/*.nii.gz",
    "panorama/*.nii.gz",
    "spl_atlas/seg.nrrd",
    "spl_atlas",
    "formats/*/*.seg.nrrd",
    "formats/dcmqi/*.dcm",
    "formats/pydicom/*.dcm",
    "formats/dicompyler/rtss.dcm",
    "formats/rt-utils/*rt.dcm",
)
_TO_SURFACES = (
    "import sys, pancreasnav as pn; [each.surface for each in pn.read_anatomy(sys.argv[1]).values()]"
)
_READ = "import sys, pancreasnav as pn; pn.read_anatomy(sys.argv[1])"


def accuracy(executor, limit):
    paths = [path for pattern in _SEGMENTATIONS for path in sorted(REAL_DATA.glob(pattern))][:limit]
    outcomes = Counter(run_tasks(_outcome, paths, "Opening", executor))
    survey = markdown(
        ("Folder", "Outcome", "Segmentations"), [(*key, count) for key, count in outcomes.items()]
    )
    with tempfile.TemporaryDirectory() as folder:
        scans = list(tcia_scans(REAL_DATA, Path(folder)).items())[:limit]
        rows = [_agreement(name, contours, images, Path(folder)) for name, (contours, images) in scans]
    columns = ("Scan", "Reading", "Export of voxels", "Export of surfaces", "dciodvfy errors")
    return f"{survey}\n\nThe lowest Dice against plastimatch:\n\n{markdown(columns, rows)}"


def speed():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [_label_map_row(folder, slices) for slices in (200, 2000)]
        masks = REAL_DATA / "totalsegmentator" / "s0004" / "segmentations"
        rows.append(("Folder of 117 masks, 255×177×440", *run_python("-c", _READ, masks), "5 s"))
        rows.append(
            ("`pancreasnav inspect`, 512×512×200", *run_command("inspect", folder / "200.nii.gz"), "")
        )
        contours, images = tcia_scans(REAL_DATA, folder)["CB07"]
        peer = _against_rt_utils(contours, images)
    return f"{markdown(('Job, in a new process', 'Seconds', 'GiB', 'Target'), rows)}\n\n{peer}"


def _outcome(path):
    folder = path.relative_to(REAL_DATA).parts[: 2 if "formats" in path.parts else 1][-1]
    try:
        pn.read_anatomy(path, next(path.parent.glob("*.ctbl"), None))
    except pn.InputError as error:
        return folder, f"refused: {str(error).replace(str(path), path.name).split(':')[0].split('. ')[0]}"
    return folder, "opens"


def _agreement(name, contours, images, folder):
    anatomy = pn.read_anatomy(contours)
    scan = pn.io.read_image(images).grid

    def lowest_dice(path, expected, *options):
        """plastimatch clips to the images, of which some are missing, and so both sides are clipped."""
        theirs = plastimatch_masks(path, images, *options)
        return f"{min(dice(theirs[key], mask.on(scan).cropped()) for key, mask in expected.items()):.4f}"

    # plastimatch fills a contour that lies inside another unless it is told that those are holes.
    row = [
        name,
        lowest_dice(
            contours, {each.file_names[0]: each.source for each in anatomy.values()}, "--xor-contours"
        ),
    ]
    errors = 0
    for exported in (
        anatomy,
        anatomy.with_structures(Structure(key, each.surface) for key, each in anatomy.items()),
    ):
        pn.io.write_anatomy(exported, folder / "export.dcm", images)
        row.append(lowest_dice(folder / "export.dcm", {key: each.mask for key, each in anatomy.items()}))
        errors += len(dciodvfy_errors(folder / "export.dcm"))
    return [*row, errors]


def _label_map_row(folder, slices):
    """A real abdomen's labels, on this many slices of 512×512."""
    anatomy = pn.read_anatomy(REAL_DATA / "pants" / "PanTS_00000030.nii.gz")
    shape = (512, 512, slices)
    steps = np.divide(anatomy.grid.shape, shape)
    nearest = np.ix_(
        *(((np.arange(size) + 0.5) * step).astype(int) for size, step in zip(shape, steps, strict=True))
    )
    labels = np.zeros(anatomy.grid.shape, np.uint8)
    for value, structure in enumerate(anatomy.values(), start=1):
        labels[structure.source.on(anatomy.grid).voxels] = value
    grid = Grid(shape, anatomy.grid.affine @ pose(np.diag(steps)))
    path = folder / f"{slices}.nii.gz"
    write_nifti(
        Image(np.asfortranarray(labels[nearest]), grid.affine), path, dict(enumerate(anatomy, start=1))
    )
    job = f"512×512×{slices} label map to {len(anatomy)} surfaces"
    return job, *run_python("-c", _TO_SURFACES, path), "3 s, 1 GiB" if slices == 200 else ""


def _against_rt_utils(contours, images):
    from rt_utils import RTStructBuilder

    def theirs():
        structures = RTStructBuilder.create_from(str(images), str(contours))
        return [structures.get_roi_mask_by_name(name) for name in structures.get_roi_names()]

    ours, peer = (seconds(read, repeats=3)[0] for read in (lambda: pn.read_anatomy(contours), theirs))
    columns = ("Job, libraries loaded", "Seconds", "rt-utils", "Times as fast", "Target")
    return markdown(
        columns, [("Clinical RTSTRUCT and its 134 slices to masks", ours, peer, peer / ours, "2")]
    )
