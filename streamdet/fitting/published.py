"""The `np` test as it is published: one ball around the whole recording, and a threshold from a formula."""

from typing import Any

from msgspec.structs import replace

from streamdet.fitting import constants
from streamdet.fitting.calibration import alpha_shares
from streamdet.fitting.classes import Recordings
from streamdet.fitting.compression import compress
from streamdet.fitting.describing import Columns, calibration_windows
from streamdet.fitting.options import Options
from streamdet.fitting.scaling import choose_scaling, sample_rows
from streamdet.fitting.scoring import early_against_late
from streamdet.methods.neyman_pearson import published_threshold
from streamdet.spec import Regime, fixed_regime


def one_ball(
    data: Recordings, columns: Columns, alpha: float, options: Options
) -> tuple[Regime, list[dict[str, Any]]]:
    """The class's only regime, and a report on each of its views."""
    windows = calibration_windows(data, columns, options)
    placed, reports = [], []
    for rows, share in zip(
        sample_rows(data, windows, columns, options), alpha_shares(columns, alpha), strict=True
    ):
        scaling = choose_scaling([rows], options)
        points = scaling(rows.points)
        usual = constants.CONTRAST_POINTS[True] if rows.feature.summary else constants.PUBLISHED_POINTS
        ball, error = compress(points, rows.sampled, options.max_reference or usual, options)
        radius = error + (
            options.radius[not data.normal] if options.radius else early_against_late(options.kernel, points)
        )
        view, centre, scale = scaling.placed(rows, "np", (replace(ball, radius=radius),), options)
        placed.append(
            (replace(view, weight=1 / published_threshold(rows.windows.shape[1], share)), centre, scale)
        )
        figures = {"bandwidth": scaling.bandwidth, "radius": radius, "compression_error": error}
        reports.append(rows.report() | {"reference": len(ball.points)} | figures)
    return fixed_regime(columns.frames, 0, placed), reports
