"""`ssl-sweep export`."""

from typing import Annotated

import yaml

from ssl_lib.config.keys import nest
from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Folder
from ssl_lib.train.history import BEST
from sweep.cli.options import OverwriteOption, SweepFolder, option
from sweep.records.ranking import finished_trial
from sweep.records.trials import trial_folder
from sweep.terminal import note, say

CARD, SETTINGS = "README.md", "settings.yaml"


def export(
    out: SweepFolder,
    to: Annotated[str, option("--to", "DIR", "The folder to write")],
    trial: Annotated[str | None, option("--trial", "ID", "This trial, and not the best")] = None,
    rgb: Annotated[bool, option("--rgb", None, "Drop the depth channel")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a sweep's best encoder for torchvision and timm, with a model card."""
    from ssl_lib.encoders.export import TIMM_CONFIG, write_export
    from ssl_lib.encoders.stored import EXPORTED, read_encoder
    from sweep.report.card import model_card
    from sweep.report.stored import StoredSweep

    sweep, target = StoredSweep(Folder.for_reading(out, "OUT")), Folder.for_writing(to, "--to")
    record = finished_trial(sweep.out, sweep.records, sweep.metric, trial)
    files = EXPORTED, TIMM_CONFIG, CARD, SETTINGS
    if not overwrite and (present := [name for name in files if target.has(name)]):
        raise InputError(
            f"--to: {target} has {some(present)} already. Choose another, or add --overwrite."
        )
    encoder = read_encoder(trial_folder(sweep.out, record.trial).path_of(BEST))
    encoder = encoder.without_depth() if rgb else encoder

    target.write(CARD, model_card(sweep, record, encoder).encode())
    settings = yaml.safe_dump(nest(record.settings), sort_keys=False, allow_unicode=True)
    target.write(SETTINGS, settings.encode())
    write_export(target, encoder)

    if trial is None and not sweep.is_complete:
        note("The search has not finished, so its best trial may still change.")
    inputs = "RGB and depth (--rgb drops the depth)" if encoder.has_depth else "RGB"
    say("Encoder", f"trial {record.trial}: {record.settings['model.backbone']} on {inputs}")
    say("Files", f"{target} ({', '.join(files)})", "bold green")
