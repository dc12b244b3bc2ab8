"""`ssl-sweep status`."""

import json
from typing import Annotated

from ssl_lib.io.storage import Folder
from sweep.cli.options import SweepFolder, option


def status(
    out: SweepFolder, as_json: Annotated[bool, option("--json", None, "For scripts")] = False
) -> None:
    """Show where a sweep stands and how long it has to go, from any terminal."""
    from sweep.report.status import print_status, sweep_status

    found = sweep_status(Folder.for_reading(out, "OUT"))
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        print_status(found)
