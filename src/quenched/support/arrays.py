"""Names for arrays, by what they hold."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
# An array, or a number that broadcasts with one.
Numbers = Array | float
