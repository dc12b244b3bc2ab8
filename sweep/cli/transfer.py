"""`ssl-sweep transfer`."""

import os
from typing import Annotated

from ssl_lib.caches.shards import STORAGE
from ssl_lib.config.declare import match_choice
from ssl_lib.config.settings import Train, Transfer
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.errors import InputError, error_context
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from ssl_lib.transfer.recipes import METRIC_NAMES, TASKS
from ssl_lib.transfer.spec import PICTURE, STATE, check_backbone, make_transfer_spec
from sweep.cli.options import DryRunOption, EncoderFile, SetOption, option, sections_of
from sweep.planning import briefing
from sweep.planning.flops import finetuning_flops
from sweep.records.lock import exclusive_lock
from sweep.terminal import say

ALLOWED_KEYS = (
    *(f"transfer.{name}" for name in Transfer.model_fields if name not in (*TASKS, "references")),
    *("train.precision", "train.seed"),
)


def transfer(
    encoder: EncoderFile,
    task: Annotated[str, option("--task", "TASK", "detect, instance or semantic")],
    data: Annotated[str, option("--data", "PATH", "VOC, COCO, LVIS, Cityscapes, ADE20K or scenes")],
    out: Annotated[str | None, option("--out", "PATH", "Default: runs/transfer-TASK-HASH")] = None,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Fine-tune an encoder for detection or segmentation. It resumes."""
    from ssl_lib.device.precision import default_device
    from ssl_lib.pretrained.frozen import read_encoder
    from ssl_lib.transfer.finetune import FineTuning

    if not (chosen := match_choice(task, TASKS)):
        raise InputError(f"--task: {task!r} is not allowed. Allowed: {' or '.join(TASKS)}.")
    given, stored = sections_of(overrides, ALLOWED_KEYS), read_encoder(encoder)
    check_backbone(stored.architecture, stored.preprocessing.pixels)
    train = Train(**given.get("train", {}))
    place = Folder.for_writing(out, "--out") if out else None
    briefing.print_checking([data])
    with error_context("--data"):
        spec = make_transfer_spec(chosen, data, Transfer(**given.get("transfer", {})))
    name = f"transfer-{chosen}-{digest(spec.name(train), stored.digest)[:6]}"
    folder = place or Folder.for_writing(
        os.path.join(os.environ.get(STORAGE, ""), "runs", name), "--out"
    )
    say("Encoder", stored.path + ", with depth set to 0" * stored.has_depth)
    briefing.print_transfer(spec)
    FineTuning.check_folder(spec, stored, train, folder)
    if dry_run:
        flops = finetuning_flops(spec.recipe, stored.settings["model.backbone"])
        return say("Compute", briefing.in_hours(flops))

    keep_freed_memory(default_device().type)
    with exclusive_lock(folder):
        folder.remove_partials()
        tuning = FineTuning(spec, stored, train, folder, default_device())
        if tuning.step:
            say("Resuming", f"{folder}, at step {tuning.step:,}")
        for row in tuning.run():
            say(
                "Step",
                f"{row['step']:,} of {spec.recipe.steps:,}: loss {row['loss']:.3f}",
                "",
            )
    figures = tuning.state["figures"].items()
    say("Figures", ", ".join(f"{METRIC_NAMES[k]} {100 * v:.1f}" for k, v in figures), "bold green")
    say("Files", f"{folder} ({STATE}, {PICTURE})")
