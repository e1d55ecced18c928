"""Names for the array types that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]

# A column is clipped to this, so that differences fit a float32. A channel that wakes from zero comes close.
LARGEST = 1e37
