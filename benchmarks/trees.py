"""Default `trees`, through the service, beside scikit-learn's boosting on all the rows.

Usage: python -m benchmarks.trees DATA_FOLDER
"""

import sys
from pathlib import Path

from benchmarks.accuracy import compare
from benchmarks.public_data import adult, diabetes, heart, wine

if __name__ == "__main__":
    recipes = [{"arch": "trees", "shards": shards} for shards in (1, 4, 20)]
    compare(Path(sys.argv[1]), dict.fromkeys((heart, wine, adult, diabetes), recipes))
