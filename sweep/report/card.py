"""An exported encoder's model card."""

from dataclasses import replace

from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.io.hub import CONFIG, PREPROCESSOR
from ssl_lib.pretrained.stored import StoredEncoder
from ssl_lib.registry import METRICS
from sweep.records.trials import Record
from sweep.report import final_tables, references, search_tables, transfer_tables
from sweep.report.answer import answer_in_markdown, answer_of
from sweep.report.cautions import cautions_of
from sweep.report.estimates import about_means, percent
from sweep.report.formats import Table, as_markdown, markdown
from sweep.report.stored import StoredSweep
from sweep.terminal import show

CARD = """\
---
{library}tags: [image-feature-extraction, self-supervised]
---

# {title}

{origin}
{inputs}

## The search's answer

{answer}

## Use

```python
import ssl_lib

features = ssl_lib.load_encoder("THIS_FOLDER").embed(["photo.jpg"])
```

{other_libraries}Call `.eval()`.
{preparing}
`settings.yaml` has every setting of the training.

"""
OUR_PREPARING = """\
Take the centre {crop_fraction:.1%} of an image's shorter side, resize it to {crop_size} px,
and standardise it with the mean and the deviation in `{file}`."""
WITH_TRANSFORMERS = """\
It loads in transformers, with no classifier:

```python
from transformers import AutoImageProcessor, AutoModel

processor = AutoImageProcessor.from_pretrained("THIS_FOLDER")
model = AutoModel.from_pretrained("THIS_FOLDER")
```

The features are its `pooler_output`, unless that comes from a dense layer, as ViT's does. Then they
are its class token. A ViT needs `interpolate_pos_encoding=True` at any size but its first.

"""
WITH_OWN_FUNCTION = """\
`model.safetensors` has the key names of the network that {function} returns. No code is stored.

"""
WITH_TIMM = """\
It loads in timm, with no classifier:

```python
import timm

model = timm.create_model("local-dir:THIS_FOLDER", pretrained=True)
```

"""
WITH_TORCHVISION = """\
`model.safetensors` has torchvision's key names:

```python
import safetensors.torch, torch, torchvision

model = torchvision.models.{name}()
model.fc = torch.nn.Identity()
{stem}model.load_state_dict(safetensors.torch.load_file("THIS_FOLDER/model.safetensors"))
```

"""
WIDER_STEM = "model.conv1 = torch.nn.Conv2d({channels}, 64, 7, 2, 3, bias=False)\n"
TAKES_DEPTH = (
    "It takes RGB and, as a fourth channel, relative disparity scaled to [0, 1] for each image, "
    "larger being nearer."
)
LAST_IS_DEPTH = " Its last channel is relative disparity, scaled to [0, 1] for each image."
OWN_PIXELS = """ `load_encoder` reads files in that way. In any other library, first take those
bands, and map each from `low`–`high` to 0–1, as `pixels` in `config.json` gives them. Clip what
lies outside. An 8-bit file's range is 0–255, and one band alone is repeated as grey RGB."""
LOST_DEPTH = " It was trained with a depth channel, and this is that encoder with depth set to 0."


def introduction(
    sweep: StoredSweep, title: str, origin: str, encoder: StoredEncoder, lost_depth: bool
) -> str:
    is_transformers, seen = encoder.architecture.library == "transformers", encoder.preprocessing
    library = "transformers" if is_transformers else encoder.backbone.timm_name and "timm"
    file = PREPROCESSOR if is_transformers else CONFIG
    return CARD.format(
        library=f"library_name: {library}\n" if library else "",
        title=as_markdown(title),
        origin=as_markdown(origin),
        answer=answer_in_markdown(answer_of(sweep)),
        inputs=describe_inputs(encoder) + LOST_DEPTH * lost_depth,
        other_libraries=in_other_libraries(encoder),
        preparing=f"`{file}` has its makers' preprocessing, at {seen.crop_size} px."
        if seen.makers
        else OUR_PREPARING.format(file=file, **vars(seen)),
    )


def describe_inputs(encoder: StoredEncoder) -> str:
    if (pixels := encoder.preprocessing.pixels) == PHOTOS:
        return TAKES_DEPTH if encoder.has_depth else "It takes RGB."
    return f"It takes {pixels}." + LAST_IS_DEPTH * encoder.has_depth + OWN_PIXELS


def reference_card(sweep: StoredSweep, name: str, encoder: StoredEncoder) -> str:
    origin = (
        f'The ssl-sweep search "{sweep.name}" scored this as a reference, and did not train it.'
    )
    if weights := sweep.references[name]["encoder"]["weights"]:
        origin += f" Its weights are those of {weights}, whose licence still applies."
    text = introduction(sweep, sweep.title_of(name), origin, encoder, lost_depth=False)
    return text + "\n".join(map(markdown, references.encoders(sweep)))


def model_card(sweep: StoredSweep, record: Record, encoder: StoredEncoder) -> str:
    settings, epoch = record.settings, record.best(sweep.metric)["epoch"]
    dropped = settings["depth.channel"] and not encoder.has_depth
    title = f"{settings['model.backbone']}, pretrained with {settings['ssl.method']}"
    origin = (
        f'{sweep.title_of(record.trial).capitalize()} of the ssl-sweep search "{sweep.name}", at '
        f"its best evaluation, after epoch {epoch}."
    )
    text = introduction(sweep, title, origin, encoder, dropped)
    tables = [
        main_settings(record),
        on_selection(sweep, record, dropped),
        *on_test(sweep, record.trial, dropped),
        *([] if dropped else references.encoders(sweep)),
        *(replace(each, title="The search") for each in search_tables.what_ran(sweep)),
    ]
    return text + "\n".join(map(markdown, tables))


def in_other_libraries(encoder: StoredEncoder) -> str:
    if encoder.architecture.library == "transformers":
        return WITH_TRANSFORMERS
    if encoder.architecture.library == "own":
        return WITH_OWN_FUNCTION.format(function=as_markdown(encoder.architecture.name))
    text = WITH_TIMM if encoder.backbone.timm_name else ""
    if name := encoder.backbone.torchvision_name:
        channels = encoder.inputs.channels
        stem = WIDER_STEM.format(channels=channels) * (channels != PHOTOS.channels)
        text += WITH_TORCHVISION.format(name=name, stem=stem)
    return text


def main_settings(record: Record) -> Table:
    main = "data.source", "ssl.label_fraction", "train.epochs", "train.batch_size", "train.seed"
    more = "model.init", "ssl.options.teacher", "views.synthesizer", "depth.source"
    named = [*record.shown_params, *main, *filter(record.settings.get, more)]
    named += ["train.start_size"] * (record.start_size < 1)
    rows = [[name, show(record.settings.get(name))] for name in dict.fromkeys(named)]
    return Table("Settings", ["Setting", "Value"], rows, text_columns=2)


def on_selection(sweep: StoredSweep, record: Record, dropped: bool) -> Table:
    best = record.best(sweep.metric)
    rows = [[k, metric.show(best[k])] for k, metric in METRICS.items() if best.get(k) is not None]
    note = f"This trial and epoch were ranked by {sweep.metric.name} there, which flatters it."
    note += " These were measured with depth, which this file does not take." * dropped
    return Table("Figures on the selection split", ["Metric", "Value"], rows, note)


def on_test(sweep: StoredSweep, trial: str, dropped: bool) -> list[Table]:
    if trial not in sweep.evaluated:
        return []
    figures = {sweep.label(f): replace(f, without_depth=dropped) for f in sweep.main_figures}
    figures |= {transfer_tables.label(sweep, f): f for f in sweep.scores.of_transfer}
    estimates = {label: sweep.scores.of(trial, figure) for label, figure in figures.items()}
    rows = [[label, percent(each)] for label, each in estimates.items() if each]
    whose = "They are of these weights."
    if trial not in sweep.finalists:
        whose = f"They are means over its seeds ({sweep.seeds_of(trial)}), of which this is one."
    elif sweep.candidates[trial]["runs"][0]["fresh"]:
        whose = (
            "They are not of these weights, but of the same settings trained again on fresh seeds "
            f"({sweep.seeds_of(trial)})."
        )
    notes = [whose, *["Depth is set to 0."] * dropped, about_means(sweep, estimates.values())]
    tuned = (transfer_tables.how_it_ran(sweep, task) for task in sweep.transfers)
    notes += [final_tables.images_note(sweep), *tuned, *cautions_of(sweep)]
    return [Table("Final figures", ["Figure", "Value"], rows, " ".join(notes))]
