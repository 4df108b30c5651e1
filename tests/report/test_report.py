import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import houdini
from helpers import trial

WITH_BOOSTING = True
WITH_REPORTS = True
ROOT = Path(__file__).parents[2]
ODD = ["<script>alert(1)</script>", "[red]", "$x^$ & 年齢"]
SECTIONS = (
    "verdict answer performance calibration benefit sizes forest cohort warnings methods programs "
    "sensitivity frontier fid gradients residuals training survival effects interactions rerun"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, table = np.random.default_rng(0), trial(300)
    shade = rng.integers(2, size=300)
    frame = pd.DataFrame(
        {
            ODD[0]: table.dose.mask(table.index == 3),
            ODD[1]: table.arm.replace("a", "</svg><img src=x>"),
            ODD[2]: table.noise,
            "site": table.site.replace("north", "<b>north"),
            "scan": [Image.new("L", (8, 8), 200 * int(own)) for own in shade],
            "shade": shade,
            "days": rng.exponential(np.exp(12 - table.y / 2)),
            "died": rng.random(300) < 0.8,
        }
    )
    inputs = dict(zip(ODD, ["Real", "Category", "Real"], strict=True))
    task = houdini.make_task(
        frame,
        inputs | {"scan": {"type": "Image[1, 8, 8]", "visible": {"shade": "Bool"}}},
        {"days": {"type": "Survival", "event": "died"}},
        data={"environment": "site"},
        search={"program": "mlp(concat(cnn(scan), columns))"},
        training={"steps": 60, "image_steps": 40},
    )
    return houdini.run(task, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
    with sync_playwright() as playwright:
        if not (found or Path(playwright.chromium.executable_path).exists()):
            pytest.skip("install Chromium (docs/evidence/architecture.md)")
        yield playwright.chromium.launch(executable_path=found)


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_works_offline_and_shows_text_as_typed(run, browser, tmp_path, width):
    alone = Path(shutil.copy(run.folder / "report.html", tmp_path)).as_uri()
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(alone)
    assert events == [alone]
    assert [own.get_attribute("id") for own in page.locator("section").all()] == SECTIONS.split()
    for name in ODD:
        assert name in page.inner_text("#verdict")
        assert name in page.locator("#gradients svg").text_content()
    assert "<b>north" in page.locator("#residuals svg").text_content()
    assert "private.html" in page.inner_text("#warnings")
    assert page.locator(".tree .node small").all_text_contents()[:2] == ["Survival", "Variables"]
    assert page.locator("script").count() == 0
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    private = Path(shutil.copy(run.folder / "private.html", tmp_path)).as_uri()
    page.goto(private)
    assert events == [alone, private]
    assert "1 empty cell" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [8] * 8
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_plots_are_saved_and_the_settings_are_a_task_file(run, tmp_path):
    plots = {path.stem for path in run.folder.glob("plots/*.svg") if ElementTree.parse(path)}
    assert {"loss-fid", "loss-size", "gradients", "residuals", "survival", "effect-1"} <= plots
    stored = pd.read_json(run.folder / "diagnostics.json", typ="series")
    (tmp_path / "task.toml").write_text(stored.provenance["task_file"], encoding="utf-8")
    assert list(houdini.load_task(tmp_path / "task.toml").spec.inputs) == [*ODD, "scan"]
    seen = [sample["seen"][0] for sample in stored.samples]
    assert [own["read"] for own in seen] == [own["label"] for own in seen]
    low, middle, high = (np.trapezoid(own["observed"], own["times"]) for own in stored.survival)
    assert low > middle > high
    (hazards,) = next(e for e in stored.effects if e["variable"] == ODD[0])["predictions"].values()
    assert hazards[-1] - hazards[0] > 2


def test_each_table_is_a_csv_in_which_text_stays_text(run):
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    files = list(run.folder.glob("report-tables/*.csv"))
    assert len(files) == page.count("<table") > 5
    cells = [cell for path in files for cell in pd.read_csv(path, dtype=str).stack().dropna()]
    assert not [cell for cell in cells if re.match(r"[=@+]|-.*[^\d.]", cell)]
    assert set(pd.read_csv(run.folder / "report-tables/flow.csv").Step) >= {"To test them"}


def test_an_edited_table_is_not_replaced_unasked(run, tmp_path):
    copy = houdini.load_run(shutil.copytree(run.folder, tmp_path / "run"))
    (copy.folder / "report.html").unlink()
    copy.write_report()
    (table := copy.folder / "report-tables/cohort.csv").write_text("my own notes")
    with pytest.raises(houdini.HoudiniError, match=r"cohort\.csv exists already"):
        copy.write_report()
    assert table.read_text() == "my own notes"


def test_results_show_in_a_notebook(run):
    for shown in (run._repr_html_(), run.result.causes._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown
    frame = run.to_frame()
    assert frame.loss_test.tolist() == [run.program().loss.test, run.result.baseline.loss.test]
    assert run.result.causes.to_frame().p_value.to_dict() == run.result.causes.p_values
