"""After any file of a sweep is cut, each command gives the same answer or says what is lost."""

import json
import os
import re
import shutil
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import optuna
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from PIL import Image

from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder
from sweep.pipeline.executors import LocalExecutor
from sweep.planning.request import Request
from sweep.records.trials import load_records
from tests.compatibility import stored
from tests.support.samples import TINY, fill, finish, invoke, launch, sweep_here, write_photos

SPACE = {
    "method": "random",
    "run_cap": 3,
    "metric": "rankme",
    "parameters": {"train.lr": {"min": 0.01, "max": 1}},
    "baseline": {"train.lr": 0.005},
    "config": TINY | {"eval.finalists": 1, "eval.seeds": 1, "eval.knn_k": 1, "eval.shots": None},
}
CUTS = {
    "half": lambda content: len(content) // 2,
    "nothing": lambda content: 0,
    "line": lambda content: content.rfind(b"\n", 0, len(content) * 19 // 20) + 1,
}


class Executor(LocalExecutor):
    fill_caches = staticmethod(fill)


@pytest.fixture(scope="module", autouse=True)
def without_ray_or_wandb():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        patch.setattr(
            "sweep.pipeline.evaluate.start_ray", lambda plan, *_: nullcontext(Executor(plan.data))
        )
        yield


def finished(request):
    summary, out = sweep_here(request), request.out
    best = summary["best"]["trial"]
    assert invoke("export", out, "--trial", best, "--to", out.parent / "export").exit_code == 0
    weights = safetensors.torch.load_file(out.parent / "export/model.safetensors")
    return SimpleNamespace(request=request, best=best, weights=weights, results=results_in(out))


@pytest.fixture(scope="module")
def whole(tmp_path_factory, without_ray_or_wandb):
    root = tmp_path_factory.mktemp("damage")
    write_photos(root / "photos", {"train/cat": 20, "train/dog": 20, "val/cat": 4, "val/dog": 4})
    return finished(Request(SPACE, root / "photos", root / "out", root / "cache"))


@pytest.fixture
def out(whole, tmp_path):
    return shutil.copytree(whole.request.out, tmp_path / "out")


@pytest.fixture
def older(out):
    """As a version that kept no backups left it."""
    shutil.rmtree(out / "backups")
    return out


def run(whole, out, **settings):
    return sweep_here(replace(whole.request, out=out, settings=settings))


def cut(file, how="half"):
    os.truncate(file, CUTS[how](file.read_bytes()))


def answer_in(out):
    return (out / "report.md").read_text().split("\n\n|")[0].split("\n\n#")[0]


def results_in(out):
    summary = json.loads((out / "summary.json").read_text())
    trials = pq.read_table(out / "results.parquet").to_pylist()
    figures = pq.read_table(out / "final.parquet").to_pylist()
    return [summary[name] for name in ("status", "best", "answer")], trials, figures, answer_in(out)


def read_with_its_library(file):
    readers = {
        ".json": lambda: json.loads(file.read_bytes()),
        ".parquet": lambda: pq.read_table(file),
        ".safetensors": lambda: safetensors.torch.load_file(file),
        ".png": lambda: Image.open(file).load(),
        ".db": lambda: optuna.load_study(study_name=None, storage=f"sqlite:///{file}").trials,
    }
    readers.get(file.suffix, file.read_text)()


def check_readers(whole, out, names):
    """`invoke` raises whatever would be a traceback."""
    files = {file: file.read_bytes() for file in out.rglob("*.json")}
    report = invoke("report", out)
    export = invoke("export", out, "--trial", whole.best, "--to", out.parent / "to", "--overwrite")
    for refusal in (each for each in (report, export) if each.exit_code):
        assert refusal.exit_code == 2 and any(name in refusal.stderr for name in names)
        assert any(text in refusal.stderr for text in ("To rebuild it", "To train that encoder"))
    if not report.exit_code:
        assert answer_in(out) == whole.results[-1]
    if not export.exit_code:
        weights = safetensors.torch.load_file(out.parent / "to/model.safetensors")
        torch.testing.assert_close(weights, whole.weights, rtol=0, atol=0)
    assert files == {file: file.read_bytes() for file in out.rglob("*.json")}
    return [report.exit_code, export.exit_code]


def check_repair(whole, out, command, names):
    if command == "run":
        run(whole, out)
    else:
        assert (result := invoke("evaluate", out)).exit_code == 0, result.output
    assert results_in(out) == whole.results
    assert check_readers(whole, out, names) == [0, 0]
    for name in names:
        is_unused = name.endswith("last.safetensors") or (
            name.startswith("trials") and name.endswith("safetensors") and whole.best not in name
        )
        if not is_unused:
            read_with_its_library(out / name)


def files_in(out):
    return sorted(str(x.relative_to(out)) for x in out.rglob("[!.]*") if x.is_file())


@pytest.mark.drill
@pytest.mark.parametrize("command", ["run", "evaluate"])
@pytest.mark.parametrize("how", CUTS)
def test_every_file_is_cut_in_turn(how, command, whole, tmp_path, subtests):
    names = files_in(whole.request.out)
    assert len(names) > 50
    for name in (x for x in names if how != "line" or x.endswith((".yaml", ".csv"))):
        with subtests.test(name):
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
            cut((out := shutil.copytree(whole.request.out, tmp_path / "out")) / name, how)
            if command == "run":
                check_readers(whole, out, [name])
            check_repair(whole, out, command, [name])


@pytest.mark.drill
def test_every_kind_of_file_of_the_release_s_sweep_is_cut_in_turn(tmp_path, monkeypatch, subtests):
    """It has no backups, and has fine-tunings, corruptions and a method of its own."""
    shutil.copy(stored.RELEASE / "barlow_twins.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    stored.unpack(tmp_path, "inputs", "cache", "finished")
    out, request = tmp_path / "finished", Request("finished.yaml", None, "finished", "cache")
    best, figures = stored.read_json(out / "summary.json")["best"], stored.read_figures(out)
    for name in {re.sub(r"[0-9a-f]{8}|\d", "", name): name for name in files_in(out)}.values():
        with subtests.test(name):
            shutil.rmtree(out)
            stored.unpack(tmp_path, "finished")
            cut(out / name)
            for command in ["report"], ["export", "--to", "export", "--overwrite"]:
                result = invoke(*command, out)
                assert not result.exit_code or name in result.stderr
            assert sweep_here(request)["best"] == best
            now = stored.read_figures(out)
            # A fine-tuning that starts again does not repeat the release's two steps exactly.
            kept = {k for k in figures if not ("transfer.json" in name and "semantic" in k)}
            assert now.keys() == figures.keys()
            assert all(abs(now[key] - figures[key]) <= stored.ONE_IMAGE for key in kept)
            assert invoke("export", out, "--to", "export", "--overwrite").exit_code == 0


@pytest.mark.drill
def test_a_bucket_is_repaired_by_the_command_itself_on_ray(whole, out, bucket):
    shutil.rmtree(out / "trials" / (other := "0000" if whole.best != "0000" else "0001"))
    names = [name for name in files_in(out) if not name.startswith("backups")]
    for name in names:
        cut(out / name)
    (remote := Folder(bucket)).upload(out)
    places = "--out", bucket, "--cache", whole.request.cache
    output = finish(launch(f"{bucket}/backups/space.yaml", *places, "--set", "run_cap=2"))
    assert f"Trial {other} has been deleted" in output
    assert remote.read_table("final.parquet").num_rows == len(whole.results[2])
    assert remote.read_json("summary.json")["best"] == whole.results[0][1]
    assert invoke("export", bucket, "--trial", whole.best, "--to", out / "to").exit_code == 0


@pytest.mark.slow
def test_the_commands_that_only_read_meet_each_of_their_files_cut(whole, out):
    encoder = f"trials/{whole.best}/best.safetensors"
    for name in *(x for x in files_in(out) if "/" not in x and "report" not in x), encoder:
        content = (out / name).read_bytes()
        cut(out / name)
        check_readers(whole, out, [name])
        (out / name).write_bytes(content)


@pytest.mark.parametrize(
    ("command", "how"),
    [("run", "half"), pytest.param("evaluate", "nothing", marks=pytest.mark.slow)],
)
def test_all_files_but_the_backups_are_cut_at_once(command, how, whole, out):
    names = [name for name in files_in(out) if not name.startswith("backups")]
    for name in names:
        cut(out / name, how)
    assert check_readers(whole, out, names) == [2, 2]
    check_repair(whole, out, command, names)


def test_a_space_that_is_cut_at_the_end_of_a_line_is_not_taken_for_whole(whole, out, caplog):
    content = (out / "space.yaml").read_bytes()
    (out / "space.yaml").write_bytes(content[: content.index(b"  given:")])
    assert "is cut short. Give" in invoke("run", out / "space.yaml", "--out", out).stderr
    check_repair(whole, out, "evaluate", ["space.yaml"])
    assert "space.yaml is damaged or missing, so its backup is used" in caplog.text
    assert b"- train.epochs\n  versions:" in (out / "space.yaml").read_bytes()


def test_without_backups_a_record_is_rebuilt_from_the_tables_and_its_checkpoint(whole, older):
    before = load_records(Folder(str(older)))
    for record in before:
        cut(older / "trials" / record.trial / "trial.json")
    for old, new in zip(before, load_records(Folder(str(older))), strict=True):
        assert (new.params, new.settings, new.is_smoothed) == (old.params, old.settings, True)
        for row, listed in zip(old.curve, new.curve, strict=True):
            assert row.items() <= listed.items()
    cut(older / "defaults.json")
    check_repair(whole, older, "run", [f"trials/{whole.best}/trial.json", "defaults.json"])


def test_without_backups_only_the_same_sweep_replaces_a_cut_space(whole, older):
    cut(older / "space.yaml")
    for command in "report", "evaluate":
        assert "repeat the command that began the sweep" in invoke(command, older).stderr
    for change in {"train.lr": 0.5}, {"train.batch_size": 8}, {"metric": "knn_top1"}:
        with pytest.raises(InputError, match="holds a different sweep"):
            run(whole, older, **change)
    check_repair(whole, older, "run", ["space.yaml"])


@pytest.mark.parametrize("has_backups", [True, False])
def test_a_deleted_winner_is_named_everywhere(has_backups, whole, out, capsys):
    if not has_backups:
        shutil.rmtree(out / "backups")
    shutil.rmtree(out / "trials" / whole.best)
    loss = f"Trial {whole.best} (train.lr="
    for command in ["report", out], ["export", out, "--to", out.parent / "to"]:
        assert loss in invoke(*command).output
    assert "had been the best" in answer_in(out)

    summary = run(whole, out, **{"eval.finalists": 0})
    assert capsys.readouterr().out.count(loss) == 2  # before the work, and beside the answer
    assert loss in summary["answer"]["cautions"][0]
    (lost,), (_, best, _) = summary["lost_trials"], whole.results[0]
    assert (best | {"cause": "deleted", "was_best": True}).items() <= lost.items()
    assert loss in (out / "report.html").read_text()
    assert "is deleted or lost" in invoke("evaluate", out, "--trial", whole.best).stderr


@pytest.mark.parametrize("has_backups", [True, False])
def test_the_id_of_the_last_trial_is_not_used_again(has_backups, whole, out):
    if not has_backups:
        shutil.rmtree(out / "backups")
    shutil.rmtree(out / "trials/0002")
    run(whole, out, **{"eval.finalists": 0, "run_cap": 2})  # which drops it from the tables
    run(whole, out, **{"eval.finalists": 0})
    assert sorted(os.listdir(out / "trials")) == ["0000", "0001", "0003"]
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/optuna.db")
    assert [trial.user_attrs["trial"] for trial in study.trials] == ["0000", "0001", "0003"]


def test_a_trial_of_which_nothing_is_left_may_have_been_the_best(whole, older):
    for name in "trials/0002/trial.json", "results.parquet":
        cut(older / name)
    assert "Trial 0002 has been lost to a damaged record" in invoke("report", older).output
    assert "may have included the best trial" in answer_in(older)


def test_trials_that_moved_away_for_more_epochs_are_not_lost(whole, out, capsys):
    run(whole, out, **{"train.epochs": 3, "run_cap": 1, "eval.finalists": 0})
    assert [record.trial for record in load_records(Folder(str(out)))] == ["0000"]
    assert "Lost  " not in capsys.readouterr().out
    cut((earlier := out / "earlier/2-epochs") / "trials" / whole.best / "trial.json")
    assert invoke("report", earlier).exit_code == 0 and answer_in(earlier) == whole.results[-1]


@pytest.mark.slow
def test_a_budget_and_priors_outlast_their_files(whole, tmp_path, capsys):
    settings = {"method": "bayes", "run_cap": 1, "eval.finalists": 0, "budget.device_hours": 5}
    prior = shutil.copytree(whole.request.out, tmp_path / "prior")
    run(whole, out := tmp_path / "out", **settings, prior_runs=[str(prior)])
    priors = (out / "priors.json").read_bytes()
    shutil.rmtree(prior)
    for name in "priors.json", "spent.json", "step_time.json":
        cut(out / name)
    run(whole, out, **settings, prior_runs=[str(prior)])
    assert (out / "priors.json").read_bytes() == priors
    assert "spent.json. The budget now counts only" in capsys.readouterr().out


def test_the_best_encoder_is_trained_again_without_a_final_evaluation_too(whole, out):
    cut(out / (name := f"trials/{whole.best}/best.safetensors"))
    run(whole, out, **{"eval.finalists": 0})
    assert check_readers(whole, out, [name]) == [0, 0]


def test_a_deleted_table_of_figures_is_missed(out):
    (out / "final.parquet").unlink()
    assert "lacks final.parquet, which `ssl-sweep evaluate`" in invoke("report", out).output
