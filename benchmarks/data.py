"""Where the public data sets are. They are not part of the project; docs/benchmarks.md lists them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("MANYARMS_DATA") or Path(__file__).parents[2] / "shared" / "data")

# Each labelled table's column of classes.
LABELS = {
    "mushroom": "type",
    "shuttle": "Class",
    "letter": "lettr",
    "satimage": "classes",
    "covertype_sample": "Cover_Type",
    "electricity": "class",
}
