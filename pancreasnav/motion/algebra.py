"""Linear algebra that the regression and the Gaussian process share."""

import numpy as np
from scipy import linalg


def inverse_of(covariance: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, in its own memory: LAPACK takes the transpose without a copy."""
    return linalg.inv(covariance.T, overwrite_a=True, check_finite=False, assume_a="pos").T
