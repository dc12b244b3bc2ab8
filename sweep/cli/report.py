"""`ssl-sweep report`."""

from ssl_lib.io.storage import Folder
from sweep.cli.options import SweepFolder
from sweep.terminal import say


def report(out: SweepFolder) -> None:
    """Rebuild report.html, also while the sweep runs."""
    from sweep.report.page import PAGE, Report

    folder = Folder.for_writing(out, "OUT")
    Report(folder).write()
    say("Report", folder.path_of(PAGE))
