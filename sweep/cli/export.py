"""`ssl-sweep export`."""

from typing import Annotated

import yaml

from ssl_lib.config.keys import nest
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.errors import InputError, some
from ssl_lib.io.encoder_files import BEST, EXPORTED
from ssl_lib.io.storage import Folder
from sweep.cli.options import OverwriteOption, SetOption, SweepFolder, option, sections_of
from sweep.records.ranking import finished_trial
from sweep.records.trials import trial_folder
from sweep.terminal import note, say

CARD, SETTINGS = "README.md", "settings.yaml"


def export(
    out: SweepFolder,
    to: Annotated[str, option("--to", "DIR", "The folder to write")],
    trial: Annotated[
        str | None, option("--trial", "ID", "This trial or reference:NAME, and not the answer")
    ] = None,
    rgb: Annotated[bool, option("--rgb", None, "Drop the depth channel")] = False,
    overwrite: OverwriteOption = False,
    overrides: SetOption = None,
) -> None:
    """Write the encoder to take, for its own library, with a model card."""
    from ssl_lib.pretrained.export import config_files, write_export
    from ssl_lib.pretrained.frozen import read_encoder
    from sweep.final.references import REFERENCE
    from sweep.report.card import model_card, reference_card
    from sweep.report.stored import StoredSweep

    sweep, target = StoredSweep(Folder.for_reading(out, "OUT")), Folder.for_writing(to, "--to")
    backbone = sections_of(overrides, ["model.backbone"]).get("model", {}).get("backbone")
    name = trial or sweep.decision.get("use")
    if name and name.startswith(REFERENCE):
        encoder = sweep.reference_encoder(name, backbone).read()
        encoder = encoder.without_depth() if rgb else encoder
        card, settings = reference_card(sweep, name, encoder), encoder.settings
    else:
        record = finished_trial(sweep.out, sweep.records, sweep.metric, name)
        encoder = read_encoder(trial_folder(sweep.out, record.trial).path_of(BEST), backbone)
        encoder = encoder.without_depth() if rgb else encoder
        name, card, settings = record.trial, model_card(sweep, record, encoder), record.settings

    files = EXPORTED, *config_files(encoder), CARD, SETTINGS
    if not overwrite and (present := [name for name in files if target.has(name)]):
        raise InputError(
            f"--to: {target} has {some(present)} already. Choose another, or add --overwrite."
        )
    target.write(CARD, card.encode())
    text = yaml.safe_dump(nest(settings), sort_keys=False, allow_unicode=True)
    target.write(SETTINGS, text.encode())
    write_export(target, encoder)

    if trial is None and not sweep.is_complete:
        note("The search has not finished, so its best trial may still change.")
    if trial is None and sweep.best and name != sweep.best.trial:
        note(f"No trial has beaten this reference. --trial {sweep.best.trial} exports the best.")
    pixels = encoder.preprocessing.pixels
    inputs = "RGB" if pixels == PHOTOS else pixels.kind
    inputs += " and depth (--rgb drops the depth)" * encoder.has_depth
    say("Encoder", f"{sweep.title_of(name)}: {encoder.architecture.name} on {inputs}")
    say("Files", f"{target} ({', '.join(files)})", "bold green")
