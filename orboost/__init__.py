from ._boosting import ORBoost, RankBoost
from ._thresholds import fit_thresholds
