"""`ssl-sweep preview`."""

from sweep.cli.options import space_command
from sweep.planning.data_briefing import describe_pixels, print_data
from sweep.planning.data_summary import summarize_data
from sweep.planning.notes import on_catalog
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from sweep.terminal import note, say


@space_command
def preview(request: Request) -> None:
    """Write preview.png: photos, depth and training views."""
    from ssl_lib.train.preview import preview_png

    plan = make_plan(request, request.load_space().single_trial())
    catalog = plan.data.catalog
    if not request.dry_run:
        plan.out.write("preview.png", preview_png(catalog, catalog.config))
    for text in on_catalog(catalog):
        note(text)
    if request.dry_run:
        print_data(summarize_data(catalog))
        return
    say("Pixels", describe_pixels(catalog.pixels.as_json()))
    say("Preview", plan.out.path_of("preview.png"))
