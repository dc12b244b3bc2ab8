"""`ssl-sweep preview`."""

from sweep.cli.options import space_command
from sweep.planning.briefing import print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.terminal import note, say


@space_command
def preview(request: Request) -> None:
    """Write preview.png: photos, depth and training views."""
    from ssl_lib.train.preview import preview_png

    plan = make_plan(request, request.load_space().single_trial())
    if request.dry_run:
        print_data(summarize_data(plan.data.catalog))
        return
    plan.out.write("preview.png", preview_png(plan.data.catalog, plan.data.catalog.config))
    for text in plan.data.catalog.notes:
        note(text)
    say("Preview", plan.out.path_of("preview.png"))
