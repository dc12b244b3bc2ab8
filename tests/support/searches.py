"""Searches whose learning curves the tests supply."""

from contextlib import closing

from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from sweep.search.search import Search
from sweep.search.study_file import StudyFile
from sweep.search.worker import TrialUpdate
from tests.support.samples import space_of

KNN = METRICS["knn_top1"]
CONFIG = "\nconfig: {depth.channel: true, train.epochs: 9}\n"
DROPOUT = "parameters: {depth.dropout: {min: 0, max: 1}}" + CONFIG
ASHA = "early_terminate: {type: hyperband, min_iter: 1, eta: 3}\n"


def search_of(tmp_path, text, overrides=None, metric=KNN):
    return Search(space_of(tmp_path, text, overrides), metric, Folder(str(tmp_path / "out")))


def advance(search, record, epoch, value):
    history = [*record.history, {"epoch": epoch, "knn_top1": value}]
    search.report(record, TrialUpdate(1.0, epoch, history))


def run_all(search, score, at_once=1):
    while batch := [record for _ in range(at_once) if (record := search.start_next())]:
        for record in batch:
            for epoch in (1, 3, 9):
                if record.status == "running" and epoch > record.epochs:
                    advance(search, record, epoch, score(record.params))
            if record.status == "running":
                search.report(record, TrialUpdate(outcome="completed"))
    return search.records


def write_study(search, records):
    with closing(StudyFile(search.out, search.space, KNN)) as file:
        file.write(records)
