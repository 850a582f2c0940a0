"""Limits on an experiment file. Each is well above real use, and is checked before any work is done."""

FILE_BYTES = 2 * 2**20
NESTING = 32
VALUES = 500_000  # With every YAML alias expanded.
TEXT_CHARACTERS = 8 * 2**20  # Likewise.

EXPERIMENTS = 1_000
ARMS = 10_000
SETTINGS = 500  # Algorithm settings compared in one experiment.
RUNS = 1_000_000
TRIALS = 10**10
STEPS = 10**12  # Runs × trials × settings, over the whole file.
RECORDED_POINTS = 20_000_000  # (Snapshots × arms + runs) × settings, over the whole file.
WAITING_TRIALS = 10_000_000  # Between two updates, or inside one reward window.
AMOUNT = 1e280  # So that a run's total is still a number.
SEGMENTS = 1_000
VISITORS = 1_000_000  # Different ones in a contextual world.
CONTEXT_KEYS = 1_000
VISITOR_CELLS = 10_000_000  # Visitors × context keys, and visitors × arms.
