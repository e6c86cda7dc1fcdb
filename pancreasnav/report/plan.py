"""The printable EUS plan."""

from pancreasnav.anatomy import Anatomy
from pancreasnav.anatomy.vocabulary import label_of
from pancreasnav.eus import Accuracy, Plan, PlanSettings, Scanner, Status, View
from pancreasnav.report.page import Page
from pancreasnav.report.plan_figures import (
    check_figure,
    context_layers,
    landmark_letter,
    map_figure,
    views_figure,
)

_PICTURE_CAPTION = (
    "A sketch of the expected picture, with the landmarks: click the middle of what shows of each vessel or "
    "edge. Beside it, the sector in the patient; the arrow is the scope's shaft, pointing to its tip."
)
_COLUMNS = ("P90 (mm)", "Median (mm)", "P90 on the plane (mm)", "Failed tries (%)")


def plan_page(plan: Plan, anatomy: Anatomy) -> Page:
    page = Page("EUS plan")
    add_plan(page, plan, anatomy)
    return page


def add_plan(page: Page, plan: Plan, anatomy: Anatomy) -> None:
    _add_summary(page, plan, anatomy)
    _add_map(page, plan)
    scanner, context = Scanner(anatomy, plan.settings.probe, plan.map.names), context_layers(plan, anatomy)
    for number, view in enumerate(plan.views, start=1):
        page.heading(f"View {number}: {view.place}")
        page.paragraph(f"{_promise(view.p90_mm, plan)} {view.directions[0]}")
        page.figure(views_figure({f"View {number}": view}, scanner, context), _PICTURE_CAPTION)
        _add_sightings(page, view)
    for number, pair in enumerate(plan.pairs, start=1):
        page.heading(f"Pair {number}")
        page.paragraph(
            f"{_promise(pair.p90_mm, plan)} Take both views with the tracker running, at one point of the breath."
        )
        for letter, view in zip("ab", pair.views, strict=True):
            page.heading(f"Pair {number}{letter}: {view.place}", 3)
            page.paragraph(view.directions[0])
            page.figure(views_figure({f"Pair {number}{letter}": view}, scanner, context), _PICTURE_CAPTION)
            _add_sightings(page, view)
    _add_assumptions(page, plan)


def _promise(p90_mm: float, plan: Plan) -> str:
    return f"Nine times in ten, the error at the {plan.target} is within {p90_mm:.1f} mm."


def _add_summary(page: Page, plan: Plan, anatomy: Anatomy) -> None:
    best = plan.views[0]
    page.paragraph(f"Best single view: {best.place.lower()}. {_promise(best.p90_mm, plan)} {_gain(plan)}")
    if plan.stress:
        figures = " and ".join(
            f"{accuracy.p90_mm:.1f} mm for {name}"
            if accuracy.failure_rate <= 0.1
            else f"unbounded for {name}"
            for accuracy, name in zip(plan.stressed, ("view 1", "pair 1"), strict=False)
        )
        page.caution(
            f"These figures are simulated, with {_conditions(plan.settings)}. With {_conditions(plan.stress)}, "
            f"the P90 is {figures}."
        )
    if anatomy.simulated:
        page.caution("The anatomy is simulated.")
    for note in plan.notes:
        page.caution(note)
    rows = [
        (f"View {n}", view.place, len(view.landmarks), *_figures(view.accuracy))
        for n, view in enumerate(plan.views, 1)
    ]
    for number, pair in enumerate(plan.pairs, start=1):
        places = "; ".join(view.place for view in pair.views)
        rows.append((f"Pair {number}", places, sum(map(len, pair.frames)), *_figures(pair.accuracy)))
    page.table(
        ("", "Where", "Landmarks", *_COLUMNS),
        [(name.replace(" ", "\N{NO-BREAK SPACE}"), *rest) for name, *rest in rows],
    )


def _gain(plan: Plan) -> str:
    if not plan.pairs:
        return ""
    single, double = plan.views[0].p90_mm, plan.pairs[0].p90_mm
    if double >= single:
        return "A second view gains nothing here."
    return f"A tracked pair of views brings that to {double:.1f} mm, a gain of {single - double:.1f} mm."


def _conditions(settings: PlanSettings) -> str:
    return (
        f"tissue motion of {settings.tissue_motion_mm:g} mm, segmentation error of {settings.segmentation_mm:g} mm "
        f"and {settings.missed_rate:.0%} of landmarks missed"
    )


def _figures(accuracy: Accuracy | None) -> tuple[float, ...]:
    assert accuracy is not None
    return accuracy.p90_mm, accuracy.median_mm, accuracy.plane_p90_mm, 100 * accuracy.failure_rate


def _add_map(page: Page, plan: Plan) -> None:
    chart = plan.map
    page.heading("Map")
    simulated, estimated = ((chart.status == status).sum() for status in (Status.SIMULATED, Status.ESTIMATED))
    page.figure(
        map_figure(plan),
        "The error from the best orientation at each place. Numbers mark the views; a white one is on the far "
        f"side. {simulated} places are simulated in full"
        + (f", and the other {estimated} are estimates." if estimated else "."),
    )


def _add_sightings(page: Page, view: View) -> None:
    page.bullets(f"{landmark_letter(index)}. {text}" for index, text in enumerate(view.directions[1:]))


def _add_assumptions(page: Page, plan: Plan) -> None:
    settings, tracker = plan.settings, plan.settings.registration
    page.heading("What this plan assumes")
    avoided = [
        place if isinstance(place, str) else "{3:g} mm round ({0:.0f}, {1:.0f}, {2:.0f})".format(*place)
        for place in settings.avoid
    ]
    page.facts(
        {
            "Probe": f"{settings.probe.angle_degrees:g}° sector, {settings.probe.depth_mm:g} mm deep",
            "Reach": f"{', '.join(settings.stations)}; shaft within {settings.lumen_degrees:g}° of the lumen",
            "Ruled out": "; ".join(avoided) or "nothing more",
            "Hand": f"misses the pose by {settings.hand_mm:g} mm and {settings.hand_degrees:g}° (σ on each axis)",
            "Patient": f"{_conditions(settings)} (σ on each axis)",
            "Clicks": "σ 2 mm on an organ's edge; a sixth of the width in a vessel",
            "Tracking": f"σ {tracker.tracking_mm:g} mm and {tracker.tracking_degrees:g}°",
            "Landmarks": ", ".join(map(label_of, plan.map.names)),
            "Registration": "ICP from one random start, as in Bonmati et al."
            if settings.method == "paper"
            else "the default",
            "Figures": f"RMS displacement of the target's surface, over {settings.simulations} fresh tries each "
            f"(seed {plan.seed}). A try with fewer than three landmarks counts as a failure.",
        }
    )
    if check := plan.map.check:
        page.figure(
            check_figure(check),
            f"The map's estimates against full simulation at {len(check.estimated_mm)} places of every rank, "
            f"which also set their scale. Rank correlation (Spearman): {check.spearman:.2f}.",
        )
