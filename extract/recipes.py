"""Going away: import from ``feature_settings``."""

from reelseek.extract.feature_settings import FeatureSettings as Recipe
from reelseek.extract.feature_settings import settle_features as settle_recipes

__all__ = ["Recipe", "settle_recipes"]
