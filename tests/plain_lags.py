"""The lags of some targets, worked out apart from the engine."""

import numpy as np


def temporal_labels(targets, horizon):
    """The distance to each target's latest earlier appearance, or 0 if that is beyond the horizon."""
    labels = np.zeros(len(targets), dtype=np.int64)
    for lag in range(horizon, 0, -1):
        labels[lag:][(targets[lag:] == targets[:-lag]).all(1)] = lag
    return labels
