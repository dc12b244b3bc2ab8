"""Puts the report together, and writes `report.html`, `report.md` and `report.tex`."""

import base64
import io
from dataclasses import dataclass, replace
from functools import cached_property

from PIL import Image

from ssl_lib.io.storage import Folder
from ssl_lib.transfer.recipes import TASKS
from ssl_lib.transfer.spec import PICTURE
from sweep.records.folder import CORRUPTED, SAMPLES, SPACE, read_png, space_folder
from sweep.report import charts, final_tables, references, search_tables, transfer_tables
from sweep.report.answer import answer_in_markdown, answer_of
from sweep.report.charts import Chart
from sweep.report.classes import ClassFigures
from sweep.report.examples import Examples, Gallery
from sweep.report.few_shot import accuracy_against_labels
from sweep.report.formats import Table, latex, markdown
from sweep.report.published import published_tables
from sweep.report.stored import StoredSweep
from sweep.report.thumbnails import as_data_url

PAGE, MARKDOWN, LATEX = "report.html", "report.md", "report.tex"
LARGEST_PNG, LONGEST_SIDE = 2**18, 1600  # a larger picture is shown as a JPEG of at most that side


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    note: str

    @property
    def address(self) -> str:
        if len(self.png) > LARGEST_PNG:
            (image := Image.open(io.BytesIO(self.png))).thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            return as_data_url(image, quality=80)
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


Part = Table | Chart | Picture | Gallery


class Report:
    def __init__(self, out: Folder, shows_images: bool | None = None) -> None:
        """`shows_images` takes the place of the sweep's own `eval.report_images`."""
        self.sweep = StoredSweep(out)
        stored = self.sweep.space["config"]["eval"].get("report_images", True)
        self.shows_images = stored if shows_images is None else shows_images
        self.answer = answer_of(self.sweep)
        self.headline = [
            *references.encoders(self.sweep),
            *final_tables.best_against_baseline(self.sweep),
        ]

    @cached_property
    def sections(self) -> dict[str, list[Part]]:
        sweep = self.sweep
        classes, examples = ClassFigures(sweep), Examples(sweep, self.shows_images)
        corrupted = "One test image under each corruption, before it is resized for the encoder."
        samples = "Training images, and the views that the best trial's settings make of them."
        sections: dict[str, list[Part]] = {
            "Published": [*published_tables(sweep)],
            "Classes": [*classes.recall_table(), *classes.confusion()],
            "Examples": [*examples.maps(), *examples.neighbours(), *examples.mistakes()],
            "Few labels": [*accuracy_against_labels(sweep)],
            "Speed": [*references.accuracy_against_time(sweep)],
            "Finalists": [*final_tables.finalists(sweep)],
            "Transfer": [*transfer_tables.tables(sweep), *self._predictions()],
            "Parameters": [*charts.effects(sweep), *search_tables.best_trials(sweep)],
            "Learning": [*charts.curves(sweep), *search_tables.bad_ends(sweep)],
            "Trade-off": [*charts.trade_off(sweep), *search_tables.front(sweep)],
            "Robustness": [*charts.robustness(sweep), *final_tables.robustness(sweep)],
            "Views": [*charts.agreement(sweep), *self._picture("Sample views", SAMPLES, samples)],
            "What ran": [*search_tables.what_ran(sweep), *search_tables.compute(sweep)],
        }
        if sections["Robustness"]:
            sections["Robustness"] += self._picture("The corruptions", CORRUPTED, corrupted)
        return {title: parts for title, parts in sections.items() if parts}

    @property
    def parts(self) -> list[Part]:
        return [*self.headline, *(part for parts in self.sections.values() for part in parts)]

    @property
    def tables(self) -> list[Table]:
        """Every table.

        Those of final figures carry the cautions, since each may be copied into a paper.
        """
        of_final = "Published", "Classes", "Few labels", "Finalists", "Transfer", "Robustness"
        final = [*self.headline, *(x for name in of_final for x in self.sections.get(name, ()))]
        return [
            replace(part, note=" ".join([part.note, *self.answer.cautions]))
            if part in final
            else part
            for part in self.parts
            if isinstance(part, Table)
        ]

    def write(self) -> None:
        from jinja2 import Environment, PackageLoader, StrictUndefined
        from plotly.offline import get_plotlyjs

        out, tables = self.sweep.out, self.tables
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        page = templates.get_template("page.html").render(
            report=self,
            kind=lambda part: type(part).__name__,
            space=space_folder(out).read(SPACE).decode(),
            plotly=get_plotlyjs(),
        )
        out.write(PAGE, page.encode())
        answer = f"{answer_in_markdown(self.answer)}\n"
        out.write(MARKDOWN, "\n".join([answer, *map(markdown, tables)]).encode())
        out.write(
            LATEX, "\n".join(["% Needs \\usepackage{booktabs}.", *map(latex, tables)]).encode()
        )

    def _predictions(self) -> list[Picture]:
        """The pictures of what the best finalist's first seed predicts."""
        pictures = []
        for trial in self.sweep.finalists[:1]:
            note = f"Test images with their annotations, above what trial {trial} predicts."
            for task, run in self.sweep.candidates[trial]["runs"][0].get("transfer", {}).items():
                title = f"{TASKS[task]}: predictions"
                pictures += self._picture(title, f"{run['folder']}/{PICTURE}", note)
        return pictures

    def _picture(self, title: str, name: str, note: str) -> list[Picture]:
        out = self.sweep.out
        is_shown = self.shows_images and out.has(name)
        return [Picture(title, read_png(out, name), note)] if is_shown else []
