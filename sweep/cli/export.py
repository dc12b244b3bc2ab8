"""`ssl-sweep export`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import yaml

from ssl_lib.config.keys import nest
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.errors import InputError, some
from ssl_lib.io.encoder_files import BEST, EXPORTED
from ssl_lib.io.storage import Damaged, Folder
from sweep.cli.options import OverwriteOption, SetOption, SweepFolder, option, sections_of
from sweep.final.names import BASELINE, REFERENCE
from sweep.records.folder import SPACE, space_folder
from sweep.records.ranking import finished_trial
from sweep.records.trials import Record, read_record, trial_folder
from sweep.terminal import note, say

if TYPE_CHECKING:
    from sweep.report.stored import StoredSweep

CARD, SETTINGS = "README.md", "settings.yaml"
RETRAIN = "Delete that folder, and `ssl-sweep evaluate` trains its seed again."


def export(
    out: SweepFolder,
    to: Annotated[str, option("--to", "DIR", "The folder to write")],
    trial: Annotated[
        str | None, option("--trial", "ID", "A trial, baseline or reference:NAME; not the answer")
    ] = None,
    rgb: Annotated[bool, option("--rgb", None, "Drop the depth channel")] = False,
    overwrite: OverwriteOption = False,
    overrides: SetOption = None,
) -> None:
    """Write the encoder to take, for its own library, with a model card."""
    from ssl_lib.pretrained.export import config_files, write_export
    from ssl_lib.pretrained.frozen import read_encoder
    from sweep.report.card import model_card, reference_card
    from sweep.report.conclusion import print_losses
    from sweep.report.stored import StoredSweep

    sweep, target = StoredSweep(Folder.for_reading(out, "OUT")), Folder.for_writing(to, "--to")
    backbone = sections_of(overrides, ["model.backbone"]).get("model", {}).get("backbone")
    name = trial or sweep.decision.get("use")
    print_losses(sweep)
    if name and name.startswith(REFERENCE):
        encoder = sweep.reference_encoder(name, backbone).read()
        encoder = encoder.without_depth() if rgb else encoder
        card, settings = reference_card(sweep, name, encoder), encoder.settings
    else:
        record, folder = trained_encoder(sweep, name)
        check_whole(sweep, record, folder)
        encoder = read_encoder(folder.path_of(BEST), backbone)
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
        note(f"The best trial has not beaten this encoder. --trial {sweep.best.trial} exports it.")
    pixels = encoder.preprocessing.pixels
    inputs = "RGB" if pixels == PHOTOS else pixels.kind
    inputs += " and depth (--rgb drops the depth)" * encoder.has_depth
    say("Encoder", f"{sweep.title_of(name)}: {encoder.architecture.name} on {inputs}")
    say("Files", f"{target} ({', '.join(files)})", "bold green")


def check_whole(sweep: "StoredSweep", record: Record, folder: Folder) -> None:
    from ssl_lib.io import checkpoint
    from sweep.report.answer import command_line

    try:
        checkpoint.load(folder, BEST)
    except Damaged as error:
        if record.trial.startswith(BASELINE):
            raise Damaged(f"{error} {RETRAIN}") from None
        remedy = command_line(sweep, "evaluate", sweep.out.path, {}) + f" --trial {record.trial}"
        if not sweep.data["classes"]:
            space = space_folder(sweep.out).path_of(SPACE)
            remedy = command_line(sweep, "train", space, record.shown_params)
        delete = "delete that file and " * folder.has(BEST)
        raise Damaged(f"{error} To train that encoder again, {delete}run: {remedy}") from None


def trained_encoder(sweep: "StoredSweep", name: str | None) -> tuple[Record, Folder]:
    """A trial, or the first seed of a baseline that has figures."""
    if name in sweep.candidates and name.startswith(BASELINE):
        for run in sweep.candidates[name]["runs"]:
            folder = sweep.out / run["folder"]
            if run["status"] == "evaluated":
                if not (record := read_record(folder)):
                    raise Damaged(f"{folder} has lost its record. {RETRAIN}")
                return replace(record, trial=name, params=sweep.candidates[name]["params"]), folder
        raise InputError(f"--trial: no seed of {name} has been evaluated.")
    record = finished_trial(sweep.out, sweep.records, sweep.metric, name)
    return record, trial_folder(sweep.out, record.trial)
