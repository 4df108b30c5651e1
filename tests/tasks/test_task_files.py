import pytest

import houdini
from helpers import trial, write_task
from houdini.errors import HoudiniError


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"data": 'enviroment = "site"'}, "[data]: there is no key 'enviroment'. Did you mean"),
        ({"data": 'environment = "site"\ncontrols = ["arm"]'}, "Keep one of them"),
        (
            {"data": 'controls = ["a", "b", "c"]'},
            "[data] controls: found 3 entries. Give at most 2",
        ),
        ({"data": 'controls = "arm"'}, "Give a list in square brackets"),
        ({"data": 'controls = ["y"]'}, "cannot stratify on 'y'"),
        ({"data": "split = [0.5, 0.2, 0.2]"}, "add up to 1"),
        ({"inputs": 'dose = "real"'}, "Did you mean 'Real'?"),
        ({"inputs": "dose = Real"}, "line 5"),
        ({"inputs": 'scan = "Image[128, 128, 3]"'}, "Image[channels, height, width]"),
        ({"inputs": 'dose = "Real -> Real"'}, "no type of data"),
        ({"inputs": 'dose = { type = "Real", levels = [1, 2] }'}, "a Real has no levels"),
        ({"inputs": 'y = "Real"'}, "'y' is both an input and part of the outcome"),
        ({"inputs": 'site = "Category"'}, "'site' is both an input and the environment"),
        ({"outcome": 'y = "Survival"'}, "[outcome] y: name its columns"),
        ({"outcome": 'y = "Real"\nz = "Real"'}, "[outcome]: found 2 entries"),
        ({"rest": '[search]\nsketch = "mlp(colums)"'}, "[search] sketch, column 5"),
        ({"rest": '[search]\nprimitives = ["mpl"]'}, "Did you mean 'mlp'?"),
        ({"rest": "[training]\nsteps = 0"}, "[training] steps: found 0. It must be greater"),
        ({"rest": "[trainig]\nsteps = 9"}, "Did you mean 'training'?"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, parts, words):
    with pytest.raises(houdini.HoudiniError) as caught:
        houdini.load_task(write_task(tmp_path, trial(10), **parts))
    assert str(caught.value).startswith(str(tmp_path / "task.toml"))
    assert words in str(caught.value)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "task.toml").write_text("format = 2\nnew = true")
    with pytest.raises(houdini.HoudiniError, match="Upgrade Houdini"):
        houdini.load_task(tmp_path / "task.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_task_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = write_task(tmp_path, trial(10), inputs='"größe" = "Real"')
    clean = houdini.load_task(path).spec
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert houdini.load_task(path).spec == clean


def test_a_search_that_allows_no_program_says_so(tmp_path):
    task = write_task(tmp_path, trial(10), rest='[search]\nprimitives = ["softmax"]')
    with pytest.raises(houdini.HoudiniError, match="no well-typed program fits"):
        houdini.enumerate_programs(task)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"inputs": 'x = "Tensor[2000, 2000]"'}, "at most 1,000,000 for Tensor"),
        ({"inputs": 'x = "Image[3, 9000, 9000]"'}, "at most 50,331,648 for Image"),
        ({"inputs": f'x = {{ type = "Category", levels = {list(range(1001))} }}'}, "at most 1000"),
        ({"rest": "[training]\nseeds = 10000"}, "less than or equal to 256"),
        ({"rest": '[search]\nprogram = "mlp(mlp[Category[99999]](columns))"'}, "at most 1,000"),
        ({"rest": '[search]\nprogram = "repeat(99, repeat(99, mlp), mlp(columns))"'}, "in all"),
    ],
)
def test_input_past_a_limit_is_refused_at_once(tmp_path, part, words):
    with pytest.raises(HoudiniError, match=words):
        houdini.load_task(write_task(tmp_path, "", **part))
