"""Registers the operator that smoothing_ops.py describes, and calls it.

The domain stays in the store. Set EINLOOM_STORE to keep it out of your usual one.
"""

from pathlib import Path

import numpy as np

import einloom

smoothing = einloom.register_domain(Path(__file__).with_name("smoothing_ops.py"))

x = np.arange(8.0) ** 2
y = smoothing.MOVING_MEAN(x, window=4)
np.testing.assert_allclose(y, np.convolve(x, np.full(4, 0.25), mode="valid"))
print(f"The moving mean is {y}, as by NumPy's convolution")

try:
    smoothing.MOVING_MEAN(x, window=9)
except ValueError as error:
    print(f"The rule refuses a wrong call: {error}")
