"""The rival on the board: what a statistician would try first."""

import numpy as np
from sklearn.covariance import ledoit_wolf

_MOST_WINDOWS = 3000
_FOLDS = 5


def _band_edges(window):
    """Up to 15 bands of equal width on a log scale, each at least two lines wide."""
    count = min(16, int(2 * np.log2(window)) - 5)
    edges = np.unique([0, *np.geomspace(max(2, window / 256), window // 2, count).round().astype(int)])
    return edges[np.diff(edges, prepend=-2) >= 2]


def _distance_from(rows):
    """A function that gives Mahalanobis distances, under Ledoit and Wolf's shrunk covariance."""
    centre = rows.mean(axis=0)
    unit = rows.std(axis=0) + 1e-9 * (1 + abs(centre))
    precision = np.linalg.pinv(ledoit_wolf((rows - centre) / unit)[0])

    def distances(others):
        scaled = (others - centre) / unit
        return np.sqrt(abs(np.vecdot(scaled @ precision, scaled)))

    return distances


class Mahalanobis:
    """Each window's means, log variances and log band energies. Held-out blocks set the threshold."""

    def __init__(self, recordings, window, alpha=0.01):
        self._window = window
        windows = np.concatenate([self._cut(each) for each in recordings])
        windows = windows[np.linspace(0, len(windows) - 1, min(len(windows), _MOST_WINDOWS)).astype(int)]
        self._floor = (0.01 * windows.std(axis=(0, 1)) + 1e-9) ** 2
        rows, fold = self._rows(windows), np.arange(len(windows)) * min(_FOLDS, len(windows)) // len(windows)
        held_out = [_distance_from(rows[fold != each])(rows[fold == each]) for each in np.unique(fold)]
        self._threshold, self._distances = (
            np.quantile(np.concatenate(held_out), 1 - alpha),
            _distance_from(rows),
        )

    def _cut(self, samples):
        count = len(samples) // self._window
        return samples[: count * self._window].reshape(count, self._window, samples.shape[1])

    def _rows(self, windows):
        columns = [windows.mean(axis=1), np.log(windows.var(axis=1) + self._floor)]
        if self._window >= 32:
            tapered = (windows - columns[0][:, None]) * np.hanning(self._window)[:, None]
            power = abs(np.fft.rfft(tapered, axis=1)[:, 1:]) ** 2 / self._window
            bands = np.split(power, _band_edges(self._window), axis=1)[1:-1]
            columns += [np.log(band.mean(axis=1) + 0.01 * self._floor) for band in bands]
        return np.hstack(columns)

    def scores(self, samples):
        """One for each window, and 1 at the threshold."""
        return self._distances(self._rows(self._cut(samples))) / self._threshold
