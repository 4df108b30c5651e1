"""Names that matplotlib's own font cannot draw."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from houdini.causal.structure.discovery import GraphOptions
from houdini.report.figures.fonts import font_note
from houdini.report.figures.graph_plots import interval_growth, picture
from houdini.tasks.tables.formats import ReadOptions
from houdini.workflows.graphs import GraphQuery

NAME = "\U00030000"  # a Chinese character


@pytest.fixture
def install_font(tmp_path, monkeypatch):
    """Hide the machine's fonts, and give a function that installs one with `NAME`."""
    manager, files = font_manager.fontManager, []
    bundled = [font for font in manager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(manager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)

    def install():
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        pen.lineTo((400, 800))
        pen.lineTo((800, 0))
        pen.closePath()
        glyphs = {".notdef": TTGlyphPen(None).glyph(), "sign": pen.glyph()}
        font = FontBuilder(1000)
        font.setupGlyphOrder(list(glyphs))
        font.setupCharacterMap({ord(NAME): "sign"})
        font.setupGlyf(glyphs)
        font.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0)))
        font.setupHorizontalHeader(ascent=800, descent=-200)
        font.setupNameTable({"familyName": "Test", "styleName": "Medium", "psName": "Test"})
        font.setupOS2(usWeightClass=500)
        font.setupPost()
        font.save(tmp_path / "test.ttf")
        (tmp_path / "broken.ttf").write_bytes(b"no font")
        files.extend(map(str, tmp_path.glob("*.ttf")))

    yield install
    manager._findfont_cached.cache_clear()


def test_names_that_no_font_has_are_noted_until_one_is_installed(install_font):
    names = ["age", "возраст", "α", NAME]
    for path in (Path("g.png"), Path("g.PDF")):
        assert f"{path}: no installed font can draw {NAME}. " in font_note(path, names)
    assert font_note(Path("g.svg"), names) is None
    install_font()
    assert font_note(Path("g.png"), names) is None


def test_pictures_fall_back_to_an_installed_font(install_font, caplog):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    query = GraphQuery(GraphOptions(), None, (), (), (), (), 0, None, None, (), ReadOptions())
    graph, _ = query.answer(pd.DataFrame({NAME: x, "y": x + noise}))
    growth = [30, 60], [2 * graph.edges]

    def drawn():
        return picture(graph, ".png"), interval_growth(graph.edges, *growth, ".png")

    boxes = drawn()
    install_font()
    assert all(new != old for new, old in zip(drawn(), boxes, strict=True))
    assert b"+Test" in picture(graph, ".pdf")
    assert NAME in picture(graph, ".svg").decode()
    assert not caplog.records
