"""From rows to an Ensemble."""
