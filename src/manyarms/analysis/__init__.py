"""From a log of trials, or of totals, to a verdict."""
