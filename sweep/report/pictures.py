"""The report's pictures. They need the caches, so they are drawn while those are at hand."""

from ssl_lib.caches.corruption_arrays import CorruptedImages
from ssl_lib.io.storage import Folder
from sweep.final.jobs import FinalJobs
from sweep.planning.plan import Plan
from sweep.records.folder import CORRUPTED, SAMPLES
from sweep.records.ranking import ranked
from sweep.records.trials import Record
from sweep.report.thumbnails import write_examples

SAMPLE_PHOTOS = 4


def write_samples(plan: Plan, records: list[Record]) -> None:
    from ssl_lib.train.preview import preview_png

    for best in ranked(records, plan.metric)[:1]:
        config = plan.space.config(best.params)
        if config.eval.report_images:
            png = preview_png(plan.data.catalog_for(config), config, SAMPLE_PHOTOS)
            plan.out.write(SAMPLES, png)


def write_final_pictures(out: Folder, jobs: FinalJobs) -> None:
    write_examples(out, jobs)
    if jobs.config.eval.report_images:
        write_corruptions(out, jobs)


def write_corruptions(out: Folder, jobs: FinalJobs) -> None:
    from ssl_lib.train.preview import corruptions_png

    severities = jobs.config.eval.severities
    sets = [each for each in jobs.test_sets.values() if isinstance(each, CorruptedImages)]
    if middling := [each for each in sets if each.severity == severities[len(severities) // 2]]:
        out.write(CORRUPTED, corruptions_png(middling))
