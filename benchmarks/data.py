"""Where the public data sets are. They are not part of the project; docs/benchmarks.md lists them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("MANYARMS_DATA") or Path(__file__).parents[2] / "shared" / "data")
