"""streamdet as a drift detector and an anomaly scorer for river."""

from .anomaly import MMDAnomaly
from .drift import MMDDrift

__all__ = ["MMDAnomaly", "MMDDrift"]
