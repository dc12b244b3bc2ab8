"""`ssl-sweep report`."""

from ssl_lib.io.storage import Folder
from sweep.cli.options import SetOption, SweepFolder, sections_of
from sweep.terminal import say


def report(out: SweepFolder, overrides: SetOption = None) -> None:
    """Rebuild report.html, also while the sweep runs."""
    from sweep.report.conclusion import print_losses
    from sweep.report.page import PAGE, Report

    folder = Folder.for_writing(out, "OUT")
    given = sections_of(overrides, ["eval.report_images"]).get("eval", {})
    (page := Report(folder, given.get("report_images"))).write()
    print_losses(page.sweep)
    say("Report", folder.path_of(PAGE))
