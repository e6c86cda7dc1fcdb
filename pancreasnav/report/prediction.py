"""A prediction's report: the figures, three cuts through the target, and the evidence."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkStripper

from pancreasnav.anatomy import Anatomy
from pancreasnav.anatomy.vocabulary import colour_of, label_of
from pancreasnav.geometry import Surface
from pancreasnav.geometry.polydata import plane_section, run_filter, to_polydata
from pancreasnav.motion import Prediction
from pancreasnav.report.page import Page, new_figure
from pancreasnav.report.surfaces import VIEWS, project

_CUTS = {  # the view, and the patient directions at the picture's right and top
    "Axial": ("below", "left", "anterior"),
    "Coronal": ("front", "left", "superior"),
    "Sagittal": ("left", "posterior", "superior"),
}
_BORDER_MM = 35.0


def write_prediction_report(path: Path, prediction: Prediction, planning: Anatomy, daily: Anatomy) -> None:
    page = Page(f"Predicted {label_of(prediction.target)}")
    add_prediction(page, prediction, planning, daily)
    page.save(path)


def add_prediction(page: Page, prediction: Prediction, planning: Anatomy, daily: Anatomy) -> None:
    for caution in prediction.cautions:
        page.caution(caution)
    page.facts(prediction.facts())
    page.figure(
        _cuts_figure(prediction, planning, daily),
        "Cuts through the predicted centre, in millimetres from it. The envelope holds the whole true target "
        "nine times in ten at the moment of the image. It is not a PTV.",
    )
    for table in prediction.tables().values():
        if table.rows:
            page.heading(table.title, 3)
            page.table(table.columns, table.rows)


def _cuts_figure(prediction: Prediction, planning: Anatomy, daily: Anatomy) -> Figure:
    drawn = [name for name in daily if name not in prediction.set_aside]
    layers = [
        (label_of(name), daily[name].surface.without_cut(), colour_of(name), "-", 1.2) for name in drawn
    ]
    if prediction.shift is not None:
        way = np.array([prediction.shift.left, prediction.shift.posterior, -prediction.shift.superior])
        planned = planning[prediction.target].surface
        unmoved = planned.with_vertices(planned.vertices - planned.centroid + prediction.centre + way)
        layers.append(("planning position", unmoved, (0.35, 0.35, 0.35), ":", 1.4))
    if prediction.target in daily:
        layers.append(("drawn on the day", daily[prediction.target].surface, (0.1, 0.55, 0.3), "-", 1.4))
    if prediction.itv is not None:
        layers.append(("ITV", prediction.itv, (0.12, 0.37, 0.66), "-.", 1.2))
    layers.append(("90% envelope", prediction.envelope, colour_of("gtv"), "--", 1.2))
    layers.append(
        (f"predicted {label_of(prediction.target)}", prediction.surface, colour_of("gtv"), "-", 2.2)
    )

    reach = np.abs(prediction.envelope.vertices - prediction.centre).max() + _BORDER_MM
    figure, legend = new_figure(height=4.3), {}
    for axes, (title, (view, right, top)) in zip(figure.subplots(1, 3), _CUTS.items(), strict=True):
        for label, surface, colour, dashes, width in layers:
            for outline in _outlines(surface, prediction.centre, VIEWS[view][2]):
                points = project(outline - prediction.centre, view)
                if np.abs(points).max(axis=1).min() < reach:
                    (legend[label],) = axes.plot(*points.T, color=colour, linestyle=dashes, linewidth=width)
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", title=title)
        axes.set(xlabel=f"{right} →", ylabel=f"{top} →")
    labels = [label.replace("$", r"\$") for label in legend]
    figure.legend(legend.values(), labels, loc="outside lower center", ncols=5, frameon=False)
    return figure


def _outlines(surface: Surface, point: np.ndarray, normal: np.ndarray) -> list[np.ndarray]:
    strips = run_filter(vtkStripper(), plane_section(to_polydata(surface), point, normal))
    if not strips.GetNumberOfLines():
        return []
    points, lines = vtk_to_numpy(strips.GetPoints().GetData()), strips.GetLines()
    return np.split(
        points[vtk_to_numpy(lines.GetConnectivityArray())], vtk_to_numpy(lines.GetOffsetsArray())[1:-1]
    )
