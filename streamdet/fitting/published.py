"""The tests as they are published: one ball around each whole recording, and a threshold from a formula."""

from typing import Any

from msgspec.structs import replace

from streamdet.engine.spec import Cusum, Regime, Spec, fixed_regime
from streamdet.errors import InputError
from streamdet.fitting import constants, reporting, sequential
from streamdet.fitting.building import contents_of, is_pair, spec_of
from streamdet.fitting.classes import Recordings, baseline_of, joined
from streamdet.fitting.compression import compress
from streamdet.fitting.contrast import Contrast, fit_contrast
from streamdet.fitting.describing import Columns, calibration_windows
from streamdet.fitting.framing import columns_of
from streamdet.fitting.one_class import weighted
from streamdet.fitting.options import Options
from streamdet.fitting.scaling import choose_scaling, sample_rows
from streamdet.fitting.scoring import early_against_late
from streamdet.fitting.sensors import frozen_after
from streamdet.methods import METHODS
from streamdet.methods.neyman_pearson import published_threshold
from streamdet.model import Contents


def one_ball(
    data: Recordings, owner: int, columns: Columns, options: Options
) -> tuple[Regime, list[dict[str, Any]]]:
    """The class's only regime, and a report on each of its views, which share alpha equally."""
    placed, reports = [], []
    for rows in sample_rows(data, calibration_windows(data, columns, options), columns, options):
        scaling = choose_scaling([rows], options)
        points = scaling(rows.points)
        usual = constants.CONTRAST_POINTS[True] if rows.feature.summary else constants.PUBLISHED_POINTS
        ball, error = compress(points, rows.sampled, options.max_reference or usual, options)
        radius = error + (
            options.radius[not data.normal] if options.radius else early_against_late(options.kernel, points)
        )
        view, centre, scale = scaling.placed(rows, "np", (replace(ball, radius=radius),), options)
        limit = published_threshold(rows.windows.shape[1], options.alpha / len(columns.views))
        placed.append((replace(view, weight=1 / limit), centre, scale))
        reports.append({"radius": radius, "compression_error": error})
    return fixed_regime(columns.frames, owner, placed), reports


def _cusum(contrast: Contrast | None, options: Options) -> Cusum | None:
    if not options.cusum or not options.false_alarm_every:
        return None
    view = contrast.view_reports[0] if contrast and len(contrast.placed) == 1 else {}
    if view.get("loss") == "exp" and options.hop >= options.window:
        return sequential.proved(view["risk"], view["rows"], options.false_alarm_every / options.hop)
    raise InputError(
        'a CUSUM needs threshold="calibrated", except with the wasserstein test, '
        "its exp loss and windows that do not overlap"
    )


def build_published(classes: list[Recordings], options: Options) -> Contents[Spec]:
    """A baseline and one fault get a two-class test, unless `np` is named. Other classes get a ball each."""
    still = frozen_after(baseline := baseline_of(classes), (), options.window)
    if not is_pair(classes, options):
        columns = columns_of(baseline, options)
        regimes, reports = zip(
            *(one_ball(each, owner, columns, options) for owner, each in enumerate(classes)), strict=True
        )
        inside = 1 / regimes[0].views[0].weight
        fields = {
            "threshold": inside,
            "inside": inside,
            "frozen_after": still,
            "cusum": _cusum(None, options),
        }
        regimes = tuple(weighted(each, inside) for each in regimes)
        spec = spec_of(classes, columns, options, regimes=regimes, **fields)
        views = [reporting.of_views(*each, spec) for each in zip(reports, spec.regimes, strict=True)]
        report = reporting.headline(views[0], "radius") | {"views": [entry for own in views for entry in own]}
        return contents_of(spec, "np", classes, report, options)
    columns = columns_of(joined(classes), options)
    contrast = fit_contrast(
        classes, [calibration_windows(each, columns, options) for each in classes], columns, options
    )
    method = METHODS[contrast.test]
    fields = contrast.fields(columns, 0) | {
        "randomised": method.symbols and options.window == 1 and options.threshold is None,
        "frozen_after": None if method.symbols else still,  # Repeats are what a finite alphabet gives.
        "cusum": _cusum(contrast, options),
    }
    spec = spec_of(classes, columns, options, **fields)
    return contents_of(
        spec, method.name, classes, reporting.of_contrast(contrast, spec, [], options), options
    )
