"""How `final.parquet` names the encoders that are not trials."""

from sweep.space.strategy import MAJORITY, UNTRAINED

BASELINE, REFERENCE = "baseline", "reference:"  # each starts a name
MAJORITY_CLASS, UNTRAINED_NETWORK = REFERENCE + MAJORITY, REFERENCE + UNTRAINED
