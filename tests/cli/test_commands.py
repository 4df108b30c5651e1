import io
import os

import pandas as pd
import pytest
from rich.console import Console

import houdini
from helpers import INPUTS, command, network_rank, process, trial, write_task
from houdini.report.terminal import describe_result
from houdini.report.text import plain, spreadsheet_safe

WITH_BOOSTING = True
ODD_NAME = "[red]x:smile:"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    table = trial().rename(columns={"noise": ODD_NAME})
    task = write_task(folder, table, inputs=INPUTS.replace("noise", f'"{ODD_NAME}"'))
    return folder, command("run", task, "--out", folder / "run", "--details")


def test_run_prints_results_to_stdout_and_plain_progress_to_stderr(ran):
    folder, done = ran
    assert done.returncode == 0, done.stderr
    run = houdini.load_run(folder / "run")
    assert done.stdout.startswith("y = 0.2 × dose + 4 × (arm = b)\n")
    assert "0.2 × dose" in next(line for line in done.stdout.splitlines() if "◀" in line)
    network = run.program(network_rank(run))
    loss = network.loss.validation
    line = next(line for line in done.stdout.splitlines() if network.program in line)
    assert f"{loss:.3f}" in line
    for words in ("constant baseline", "ε = ", "6 trained, 0 failed", ODD_NAME):
        assert words in done.stdout
    assert "Round 1 of 3" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_another_process_gives_the_same_result(ran):
    folder, _ = ran
    again = houdini.run(folder / "task.toml", folder / "again").result
    stored = houdini.load_run(folder / "run").result
    assert again.model_dump(exclude={"timings"}) == stored.model_dump(exclude={"timings"})


def test_show_prints_what_run_printed(ran):
    folder, done = ran
    assert command("show", folder / "run", "--details").stdout == done.stdout
    summary = command("show", folder / "run").stdout.splitlines()
    assert (summary[0], len(summary) < 40) == (done.stdout.splitlines()[0], True)


def test_predict_takes_columns_in_any_order_and_tells_of_unseen_levels(ran):
    folder, _ = ran
    table = pd.read_csv(folder / "data.csv").head(5).drop(columns="y").iloc[:, ::-1]
    table.loc[4, "arm"] = "z"
    table.to_csv(folder / "new.csv", index=False)
    done = command("predict", folder / "run", folder / "new.csv", "-o", folder / "out.csv")
    written = pd.read_csv(folder / "out.csv")
    assert written.prediction[:4].tolist() == pytest.approx(trial().y[:4].tolist(), abs=1.5)
    assert "'arm' counts as empty in 1 row with a level that training never saw (z)" in done.stderr
    piped = command("predict", folder / "run", folder / "new.csv").stdout
    assert pd.read_csv(io.StringIO(piped)).equals(written)


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    task = write_task(tmp_path, trial().drop(columns="dose"))
    for arguments in (
        ["check", task],
        ["show", tmp_path],
        ["run", tmp_path / "no", "--out", tmp_path],
    ):
        done = command(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert str(tmp_path) in done.stderr
        assert "Traceback" not in done.stderr


def test_commands_that_train_nothing_do_not_import_torch(ran):
    folder, _ = ran
    task, rows = folder / "task.toml", (folder / "run", folder / "data.csv")
    lines = [["--help"], ["check", task], ["enumerate", task], ["show", folder / "run"]]
    lines += [["predict", *rows], ["score", *rows], ["whatif", *rows, "--set", "dose=60"]]
    for arguments in lines:
        done = process(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "typer" in imported
        assert "torch" not in imported


def test_enumerate_prints_one_program_a_line(ran):
    done = command("enumerate", ran[0] / "task.toml", "--limit", 2)
    assert done.stdout == "linear(columns)\nmlp(columns)\n"


def test_users_text_stays_text():
    assert plain("a\x1b[2Jb") == "a\\x1b[2Jb"
    cells = ["=1+1", "@x", "-cmd", "+", "-1.5", "ok"]
    assert list(map(spreadsheet_safe, cells)) == ["'=1+1", "'@x", "'-cmd", "+", "-1.5", "ok"]


def test_every_public_name_exists():
    assert [getattr(houdini, name).__name__ for name in houdini.__all__] == houdini.__all__


def test_a_narrow_terminal_keeps_programs_whole(ran):
    run, narrow = houdini.load_run(ran[0] / "run"), Console(width=80, record=True)
    narrow.print(describe_result(run.result, None, 80))
    assert run.program(network_rank(run)).program in narrow.export_text()
