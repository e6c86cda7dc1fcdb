"""The linearised error is blind to rival poses. A few real tries at every place, pooled, are not."""

import numpy as np
from scipy.spatial import KDTree

from pancreasnav.eus.planning.racing import FAILURE_MM
from pancreasnav.eus.planning.screening import Screened
from pancreasnav.eus.planning.simulator import TARGET
from pancreasnav.eus.planning.trials import Trials
from pancreasnav.eus.planning.variety import footprints

_TRIES, _EFFORT = 3, 0.01
_POOLED_VIEWS, _POOLING_MM, _TREND_WEIGHT = 24, 8.0, 1.0


def corrected_estimates(trials: Trials, screened: Screened) -> np.ndarray:
    """Each aim's mean error: the trend with linearised error and landmarks, plus similar sectors' tries."""
    aims, tried, stage = screened.aims, screened.leaders, "Mapping the wall"
    errors = trials.errors(aims[tried], trials.settings.tries(_TRIES), stage, _EFFORT)[..., TARGET]
    observed = np.log(errors.clip(0.1, FAILURE_MM).mean(axis=1))
    predictors = np.column_stack([np.log(screened.estimates), trials.counts(aims, stage)])
    predictors -= predictors[tried].mean(axis=0)
    trend = observed.mean() + predictors @ np.linalg.lstsq(predictors[tried], observed - observed.mean())[0]

    sectors = footprints(trials.simulator, aims)[:, 0]
    distances, similar = KDTree(sectors[tried]).query(sectors, range(1, min(_POOLED_VIEWS, len(tried)) + 1))
    weights = np.exp(-0.5 * (distances / _POOLING_MM) ** 2)
    surprises = (observed - trend[tried])[similar]
    return np.exp(trend + (weights * surprises).sum(axis=1) / (weights.sum(axis=1) + _TREND_WEIGHT))
