"""`python sweep/run.py SPACE.yaml …` is `ssl-sweep run SPACE.yaml …`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Python puts this folder on the path, and Ray passes it to every worker, where its modules
    # could shadow real ones. Its parent is what belongs there.
    here = Path(__file__).resolve().parent
    sys.path = [str(here.parent), *(each for each in sys.path if each != str(here))]

    from sweep.cli import app

    app(["run", *sys.argv[1:]], prog_name="ssl-sweep")
