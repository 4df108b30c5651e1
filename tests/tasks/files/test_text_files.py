"""Encodings, quotes and untidy cells in delimited text."""

import codecs
import csv
import io
import random
import re

import numpy as np
import pytest

import houdini
from helpers import Notes, dataset_of, trial, values_of, write_task
from houdini import HoudiniError
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.tables.formats import ReadOptions, read_table
from houdini.tasks.tables.text import read_text


def saved(tmp_path, contents):
    (path := tmp_path / "t.csv").write_bytes(
        contents if isinstance(contents, bytes) else contents.encode()
    )
    return path


def inferred(tmp_path, table, **options):
    text = table if isinstance(table, str | bytes) else table.to_csv(index=False)
    return houdini.init_task(saved(tmp_path, text), "y", "site", **options)


def test_valid_utf_8_is_always_read_as_utf_8(tmp_path):
    rng = random.Random(0)
    for _ in range(300):
        letters = [
            chr(rng.choice([rng.randrange(0xA1, 0x3000), 0x2265, 0xB5]))
            for _ in range(rng.randint(1, 4))
        ]
        text = f"age,y\n<65,1\n{''.join(letters)}65,2\n"
        for stated in (None, "cp1250"):
            assert read_text(saved(tmp_path, text), stated) == (text, [])


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_byte_order_mark_decides(tmp_path, mark, encoding):
    for stated in (None, "utf-16", "cp1250"):
        assert read_text(saved(tmp_path, mark + "≥65".encode(encoding)), stated) == ("≥65", [])


@pytest.mark.parametrize(
    ("encoding", "site", "assumed"),
    [
        ("cp1252", "Zürich", "Windows-1252"),
        ("cp1250", "Poznań", "Windows-1252"),
        ("shift_jis", "札幌、", "Latin-1"),
    ],
)
def test_an_assumed_encoding_is_named_and_can_be_set(tmp_path, encoding, site, assumed):
    raw = trial(60).replace("west", site).to_csv(index=False).encode(encoding)
    (note,) = read_cohort(inferred(tmp_path, raw)).doubts
    assert f"read as {assumed}" in note
    assert "--encoding=" in note
    cohort = read_cohort(inferred(tmp_path, raw, encoding=encoding))
    assert (site in cohort.environment.levels, cohort.doubts) == (True, [])


def test_a_wrong_or_unknown_encoding_is_refused(tmp_path):
    path = saved(tmp_path, "Zürich".encode("cp1252"))
    with pytest.raises(HoudiniError, match="this is not utf-8 text"):
        read_text(path, "utf-8")
    with pytest.raises(HoudiniError, match=r"\[data\]: There is no encoding 'klingon'"):
        houdini.load_task(write_task(tmp_path, "", data='encoding = "klingon"'))
    assert read_text(saved(tmp_path, "ab".encode("utf-16-le")), "utf-16-le").text == "ab"


def random_csv(rng):
    """Numbers and prose, some of it quoted around commas and quotes. Each row is one line."""
    kinds = [rng.choice(["number", "word", "prose"]) for _ in range(rng.randint(2, 5))]
    make = {
        "number": lambda: f"{rng.gauss(0, 9):.2f}",
        "word": lambda: rng.choice(["left", "right"]),
        "prose": lambda: rng.choice(["fine", "tired, pale", 'said "ow"']),
    }
    header, text = [f"c{index}" for index in range(len(kinds))], io.StringIO()
    rows = [[make[kind]() for kind in kinds] for _ in range(rng.randint(8, 30))]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])).writerows(
        [header, *rows]
    )
    return header, len(rows), text.getvalue()


def with_damaged_quotes(text, rng):
    for _ in range(rng.randint(1, 3)):
        quotes = [match.start() for match in re.finditer('"', text)]
        edges = [match.end() for match in re.finditer(r"[,\n]", text)]
        if quotes and rng.random() < 0.4:
            at = rng.choice(quotes)
            text = text[:at] + text[at + 1 :]
        else:
            at = rng.choice(edges[:-1]) if rng.random() < 0.7 else rng.randrange(len(text.rstrip()))
            text = f'{text[:at]}"{text[at:]}' if text[at - 1 : at + 1] != "\r\n" else text
    return text


def test_whatever_happens_to_the_quotes_no_row_is_lost_unreported(tmp_path):
    endings = {"refused": 0, "whole": 0, "reported": 0}
    for seed in range(1500):
        header, rows, text = random_csv(rng := random.Random(seed))
        try:
            table = read_table(
                saved(tmp_path, with_damaged_quotes(text, rng)), header[:1], ReadOptions()
            )
        except HoudiniError as error:
            assert re.search(r"line \d+|there is no column", str(error)), seed
            endings["refused"] += 1
            continue
        notes = " ".join(table.notes)
        joined = sum(
            int(b) - int(a) for a, b in re.findall(r"Lines (\d+) to (\d+) are read as one", notes)
        )
        assert len(table) + joined + notes.count("Left out line") == rows, seed
        endings["reported" if table.notes else "whole"] += 1
    assert min(endings.values()) > 0, endings


@pytest.mark.parametrize("damaged", [{59: '"tired'}, {59: '"', 70: '"'}])
def test_a_quote_that_swallows_rows_is_refused_at_its_line(tmp_path, damaged):
    header, *rows = trial(100).to_csv(index=False).splitlines()
    lines = [f"{header},notes", *(f"{row},{damaged.get(i, 'fine')}" for i, row in enumerate(rows))]
    with pytest.raises(HoudiniError, match="line 61: a quote opens here"):
        dataset_of(tmp_path, "\n".join(lines))


def test_a_remark_over_several_lines_is_one_cell(tmp_path):
    dataset = dataset_of(tmp_path, trial(60).assign(notes="tired, pale\n\nsaid so, twice"))
    assert (len(dataset.cohort), dataset.notes) == (60, ())


def test_a_cell_may_hold_a_large_tensor(tmp_path):
    limit, cell = csv.field_size_limit(), str(list(range(200_000)))
    table = read_table(saved(tmp_path, f'x,y\n"{cell}",1\n'), ["x"], ReadOptions())
    assert (table.cells["x"], csv.field_size_limit()) == ([cell], limit)


@pytest.mark.parametrize(
    "form", ["{}%", "{} %", "${}", "€ {}", "{} €", "{} mg/dL", "{}kg", "{} g", "{} °C"]
)
def test_numbers_may_share_a_unit(tmp_path, form):
    table = trial(60).assign(noise=lambda t: t.noise.round(2))
    clean = values_of(inferred(tmp_path, table))
    assert values_of(inferred(tmp_path, table.assign(noise=table.noise.map(form.format)))) == clean


@pytest.mark.parametrize(("cell", "words"), [("0.5", "has no unit"), ("$5", "found '\\$5'")])
def test_a_cell_in_another_unit_is_refused(tmp_path, cell, words):
    table = trial(60).assign(dose=lambda t: [cell, *t.dose[1:].map("{}%".format)])
    with pytest.raises(HoudiniError, match=f"line 2, column 'dose': .*{words}"):
        read_cohort(inferred(tmp_path, table))


@pytest.mark.parametrize("levels", [["1a", "2a", "3a"], ["10 mg", "20 mg", "placebo"]])
def test_grades_and_arms_stay_levels(tmp_path, levels):
    assert (
        inferred(tmp_path, trial(60).assign(arm=levels * 20)).spec.inputs["arm"].type == "Category"
    )


def test_a_header_without_the_row_names_is_read_as_r_writes_it(tmp_path):
    text = trial(60).to_csv(index_label=False)
    assert values_of(inferred(tmp_path, text)) == values_of(inferred(tmp_path, trial(60)))


def test_a_tick_or_an_empty_cell_is_yes_or_no(tmp_path):
    table = trial(60)
    cohort = read_cohort(inferred(tmp_path, table.assign(smoker=np.where(table.smoker, "x", ""))))
    assert cohort.variables["smoker"].values.tolist() == table.smoker.tolist()
    assert cohort.doubts == ["'smoker' is 'x' or empty, and empty is read as no."]


def test_any_other_lone_value_is_named_with_a_remedy_that_works(tmp_path):
    table = trial(60).assign(arm=["aspirin", ""] * 30)
    inferred(tmp_path, table, progress=(heard := Notes()))
    (remedy,) = re.findall(r'type = "Bool", levels = \[.*\]', heard.notes[0])
    cohort = dataset_of(tmp_path, table, inputs=f"arm = {{ {remedy} }}").cohort
    assert cohort.variables["arm"].values.tolist() == [1, 0] * 30


@pytest.mark.parametrize("levels", [("AA", "Aa"), ("AA", "Aa", "aa")])
def test_levels_that_differ_only_in_case_are_kept_apart(tmp_path, levels):
    cohort = read_cohort(inferred(tmp_path, trial(60).assign(arm=levels * (60 // len(levels)))))
    assert cohort.variables["arm"].levels == levels
    assert "differ only in letter case" in cohort.doubts[0]


def test_a_registrys_reasons_in_brackets_are_missing_values(tmp_path):
    table = trial(60).astype(object)
    table.loc[3, ["dose", "arm", "smoker"]] = "[Not Available]", "[Unknown]", "[Not Evaluated]"
    variables = read_cohort(inferred(tmp_path, table)).variables
    assert [np.flatnonzero(variables[n].missing).tolist() for n in ("dose", "arm", "smoker")] == [
        [3]
    ] * 3


def test_an_environment_on_other_rows_than_the_outcome_is_said_to_be(tmp_path):
    table = trial(60).assign(
        site=lambda t: t.site.where(t.index % 2 == 0), y=lambda t: t.y.where(t.index % 2 == 1)
    )
    with pytest.raises(HoudiniError, match="'site': it has values, but none in a row that has 'y'"):
        dataset_of(tmp_path, table)
