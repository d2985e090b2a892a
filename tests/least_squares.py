"""A binary classifier that needs only NumPy."""

import numpy as np


class LeastSquares:
    def fit(self, X, y, sample_weight):
        root = np.sqrt(sample_weight)
        self.coefficients = np.linalg.lstsq(X * root[:, None], (2 * y - 1) * root, rcond=None)[
            0
        ].tolist()
        return self

    def predict(self, X):
        return X @ self.coefficients > 0
