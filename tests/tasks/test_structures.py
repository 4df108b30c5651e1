"""Lists, graphs and tensors, from files and from Python."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import houdini
import shapes
from helpers import collections, dataset_of, write_task
from houdini.library.forward import chunks
from houdini.library.values import Rows
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.inputs.images import read_images
from houdini.tasks.tables.formats import ReadOptions, read_table
from houdini.tasks.tables.typed import table_of_frame

LISTS = [[1.5, 2.0], [3.0], [], [-4.0, 5.25, 6.0]] * 6


def cohort_of(folder, cells, declared='"List[Real]"', sep=","):
    table = pd.DataFrame({"xs": cells, "y": range(len(cells))}).to_csv(index=False, sep=sep)
    return read_cohort(
        houdini.load_task(write_task(folder, table, data="", inputs=f"xs = {declared}"))
    )


@pytest.mark.parametrize(
    "written",
    [
        json.dumps,
        lambda xs: str(tuple(xs)),
        lambda xs: str(list(np.array(xs))),
        lambda xs: str(np.array(xs)),
        lambda xs: "; ".join(map(str, xs)),
        lambda xs: ",".join(map(str, xs)),
        lambda xs: " ".join(map(str, xs)),
        lambda xs: "".join(f"{x}|" for x in xs),
        lambda xs: ";".join(map(str, xs)).replace(".", ","),
    ],
)
def test_lists_as_people_write_them(tmp_path, written):
    cohort = cohort_of(tmp_path, list(map(written, LISTS)))
    assert cohort.structures["xs"].lengths.tolist() == list(map(len, LISTS))
    assert cohort.components["xs"][0].values.tolist() == [x for xs in LISTS for x in xs]
    assert "'xs' has no items in 6 rows." in cohort.table.notes


@pytest.mark.parametrize(
    "written",
    [json.dumps, str, lambda xs: str(list(np.array(xs))), lambda xs: str(np.array(xs)), "; ".join],
)
def test_lists_of_levels_keep_their_spaces(tmp_path, written):
    rows = [["stage one", "b"], ["b"], ["c d", "b", "stage one"]] * 8
    (column,) = cohort_of(tmp_path, list(map(written, rows)), '"List[Category]"').components["xs"]
    assert [column.levels[int(v)] for v in column.values] == [x for xs in rows for x in xs]


@pytest.mark.parametrize("written", [json.dumps, lambda xs: str(np.array(xs))])
def test_tensors_and_lists_of_them(tmp_path, written):
    rows = np.arange(96.0).reshape(24, 2, 2)
    cells = [written(row.tolist()) for row in rows]
    for declared, width in (('"Tensor[2, 2]"', 4), ('"List[Tensor[2]]"', 2)):
        columns = cohort_of(tmp_path, cells, declared).components["xs"]
        assert np.array_equal(np.column_stack([c.values for c in columns]), rows.reshape(-1, width))


@pytest.mark.parametrize(
    ("cell", "declared", "words"),
    [
        ("1; two", '"List[Real]"', "expected a finite number, found 'two'"),
        ("[1 2 ... 9]", '"List[Real]"', "cut short"),
        ("[1, 2, 3]", '"Tensor[2]"', "expected 2 numbers in a tensor, found 3"),
        ('["1", ]]', '"List[Real]"', "not a list"),
    ],
)
def test_a_bad_cell_is_named_by_its_line(tmp_path, cell, declared, words):
    with pytest.raises(houdini.HoudiniError, match=f"line 4, column 'xs': .*{words}"):
        cohort_of(tmp_path, ["1; 2", "3; 4", cell, *["5; 6"] * 20], declared)


def molecule():
    graph = nx.Graph([("c", "a"), ("a", "b"), ("a", "d")])
    graph.add_node("alone")
    nx.set_node_attributes(graph, {"c": 1.0, "a": 2.0, "b": 3.0, "alone": 5.0}, "Mass")
    return graph


@pytest.mark.parametrize("form", ["graphml", "gml", "json", "links", "inline"])
def test_graphs_from_files(tmp_path, form):
    document = nx.node_link_data(molecule(), edges="links" if form == "links" else "edges")
    cell = json.dumps(document) if form == "inline" else f"g.{form.replace('links', 'json')}"
    if form in ("graphml", "gml"):
        getattr(nx, f"write_{form}")(molecule(), tmp_path / cell)
    else:
        (tmp_path / "g.json").write_text(json.dumps(document), encoding="utf-8")
    cohort = cohort_of(tmp_path, [cell] * 20, '{ type = "Graph[Real]", attribute = "mass" }')
    assert cohort.structures["xs"].neighbours[:5] == [[1], [0, 2, 3], [1], [1], []]
    np.testing.assert_equal(cohort.components["xs"][0].values[:5], [1, 2, 3, np.nan, 5])
    assert "'xs' has 20 empty values; the training mean is used." in cohort.table.notes


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("{", "not a readable graph"),
        (json.dumps(nx.adjacency_data(molecule())), "no list of edges"),
        ('{"nodes": [{"id": 0, "ys": 1}], "edges": []}', "Did you mean 'ys'|are: ys"),
    ],
)
def test_a_bad_graph_is_named(tmp_path, contents, words):
    (tmp_path / "g.json").write_text(contents, encoding="utf-8")
    with pytest.raises(houdini.HoudiniError, match=f"column 'xs': .*({words})"):
        cohort_of(tmp_path, ["g.json"] * 20, '"Graph[Real]"')


def test_a_graph_file_names_images_from_its_own_folder(tmp_path):
    (tmp_path / "graphs").mkdir()
    Image.new("L", (6, 6), 77).save(tmp_path / "graphs/cell.png")
    graph = nx.path_graph(2)
    nx.set_node_attributes(graph, "cell.png", "xs")
    nx.write_graphml(graph, tmp_path / "graphs/g.graphml")
    table = pd.DataFrame({"xs": "graphs/g.graphml", "y": range(30)})
    dataset = dataset_of(tmp_path, table, data="", inputs=f'xs = "Graph[{shapes.IMAGE}]"')
    assert np.array_equal(dataset.images["xs"].pixels, np.full((60, 1, 6, 6), 77))


def test_an_image_is_the_same_as_a_file_an_array_or_a_place_in_a_stack(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "one.png")
    np.save(tmp_path / "all.npy", [0 * pixels, pixels])
    cells = [tmp_path / "one.png", f"{tmp_path}/all.npy#1", pixels, pixels / 255]
    cells += [Image.fromarray(pixels), torch.from_numpy(pixels).permute(2, 0, 1)]
    frame = pd.DataFrame({"scan": pd.Series(cells, dtype=object)})
    for read in read_images(table_of_frame(frame, ["scan"]), "scan", (3, 6, 8)).pixels:
        assert np.array_equal(read, pixels.transpose(2, 0, 1))
    for cell in (f"{tmp_path}/all.npy#2", pixels / 2):
        with pytest.raises(houdini.HoudiniError, match=r"position 0.*not a readable image"):
            read_images(table_of_frame(pd.DataFrame({"scan": [cell]}), ["scan"]), "scan", (3, 6, 8))


def test_a_batch_is_padded_to_its_own_longest_row():
    graphs = [nx.star_graph(2999), nx.path_graph(2), nx.DiGraph([(0, 1), (0, 2), (1, 2)])]
    stored = collections([torch.arange(float(len(g)))[:, None] for g in graphs], graphs)
    batch = stored.take(torch.tensor([2, 1]))
    assert batch.values[0, ..., 0].tolist() == [[0, 1, 2], [0, 1, 0]]
    assert batch.weights[0].tolist() == [[1, 1, 1], [1, 1, 0]]
    assert batch.neighbours[0].tolist() == [
        [[-1, -1], [0, -1], [0, 1]],
        [[1, -1], [0, -1], [-1, -1]],
    ]
    rows = Rows(torch.zeros(1, 3, 1), {"g": stored})
    assert [c.tolist() for c in chunks(rows, torch.tensor([1, 0, 2, 1]))] == [[1], [0], [2, 1]]


def readings(seed=0):
    rng = np.random.default_rng(seed)
    splits = np.repeat(["train", "validation", "test"], [150, 50, 50])
    xs = [rng.uniform(10, 30, 20 if s == "test" else rng.integers(1, 6)).tolist() for s in splits]
    return pd.DataFrame({"split": splits, "xs": xs, "y": list(map(sum, xs))})


def summing(frame, **parts):
    return shapes.task(frame, {"xs": "List[Real]"}, {"y": "Real"}, **parts)


def test_a_sum_carries_over_to_longer_lists_and_test_rows_have_no_say(tmp_path):
    frame = readings()
    run = houdini.run(summing(frame), tmp_path / "run")
    network = next(program for program in run.result.programs if program.kind == "network")
    assert (run.program().formula, network.program) == ("sum(xs)", "fold(add(linear), zeros, xs)")
    for program in (run.program(), network):
        assert program.loss.test < 0.02 * frame.y[200:].mean()
        predicted = run.predict(pd.DataFrame({"xs": [[], [20] * 50]}), rank=program.rank)
        assert predicted.prediction.tolist() == pytest.approx([0, 1000], rel=0.02, abs=1e-6)
    spoiled = frame.assign(xs=[*frame["xs"][:200], *[[1e6] * 70] * 50])
    again = houdini.run(summing(spoiled), tmp_path / "again")
    assert again.result.search == run.result.search


@pytest.mark.verify
def test_evolution_breeds_new_programs_within_the_budget_and_the_sketch(tmp_path):
    search = {"strategy": "evolution", "programs": 9, "sketch": "fold(?, zeros, ?)"}
    runs = [
        houdini.run(summing(readings(), search=search, training={"steps": 27}), tmp_path / name)
        for name in "ab"
    ]
    tried = [attempt.program for attempt in runs[0].result.search.candidates]
    assert len(set(tried)) == len(tried) == 9
    assert all(program.startswith("fold(") for program in tried)
    assert runs[0].result.search == runs[1].result.search
    plain = summing(readings(), search=search | {"strategy": "enumeration"}, training={"steps": 1})
    enumerated = [a.program for a in houdini.run(plain, tmp_path / "c").result.search.candidates]
    assert tried[:3] == enumerated[:3]
    assert set(tried) - set(enumerated)


def test_a_list_stands_beside_columns(tmp_path):
    frame, rng = readings()[:200].drop(columns="split"), np.random.default_rng(1)
    frame = frame.assign(dose=rng.normal(size=200), site=rng.choice(["a", "b"], 200))
    frame["y"] += 30 * frame.dose
    inputs = {"xs": "List[Real]", "dose": "Real"}
    run = houdini.run(shapes.task(frame, inputs, {"y": "Real"}, environment="site"), tmp_path)
    assert run.program().reads == ["xs", "dose"]
    assert run.program().loss.test < 0.25 * run.result.baseline.loss.test
    assert "mean(xs)" in run.result.causes.summaries


def test_a_graph_outcome_on_any_graphs_with_some_nodes_unlabelled(tmp_path):
    rng, graphs = np.random.default_rng(0), []
    for seed in range(120):
        graph = nx.gnp_random_graph(int(rng.integers(3, 9)), 0.4, seed=seed)
        graph = nx.relabel_nodes(graph, lambda node: f"n{node}")
        nx.set_node_attributes(graph, {node: rng.normal() for node in graph}, "load")
        for node in list(graph)[1:]:
            graph.nodes[node]["nearby"] = sum(graph.nodes[n]["load"] for n in [node, *graph[node]])
        graphs.append(graph)
    frame = pd.DataFrame({"load": graphs})
    task = shapes.task(
        frame, {"load": "Graph[Real]"}, {"nearby": "Graph[Real]"}, search={"programs": 3}
    )
    run = houdini.run(task, tmp_path)
    predicted = run.predict(frame)
    truth = [graphs[row].nodes[node].get("nearby") for row, node in predicted.node.items()]
    errors = (predicted.prediction - np.array(truth, float)).abs()
    test = np.flatnonzero(pd.read_csv(tmp_path / "split.csv").split == "test")
    assert errors[test].mean() == pytest.approx(run.program().loss.test, rel=1e-3)
    assert run.program().loss.test < 0.1 * run.result.baseline.loss.test
    assert "120 items without 'nearby' count in no loss." in run.result.data.notes


def test_a_list_of_classes_as_the_outcome(tmp_path):
    frame = readings()
    frame["y"] = [["low" if x < 20 else "high" for x in xs] for xs in frame["xs"]]
    task = shapes.task(frame, {"xs": "List[Real]"}, {"y": "List[Category]"}, search={"programs": 2})
    predicted = houdini.run(task, tmp_path).predict(pd.DataFrame({"xs": [[11, 29], [28]]}))
    assert predicted[["item", "prediction"]].to_numpy().tolist() == [
        [0, "low"],
        [1, "high"],
        [0, "high"],
    ]
    frame.at[3, "y"] = ["low"] * 9
    with pytest.raises(houdini.HoudiniError, match=r"position 3, column 'y': it has 9 items"):
        read_cohort(task)


@pytest.mark.parametrize("other", ["2,25", "1;2;3"])
def test_a_comma_that_could_be_a_decimal_mark_is_not_guessed_at(tmp_path, other):
    with pytest.raises(houdini.HoudiniError, match=r"line 3.*'1,5' could be one number or two"):
        cohort_of(tmp_path, ["7", "1,5", other] * 8)


def test_an_empty_list_in_a_table_of_one_column_keeps_its_row(tmp_path):
    pd.DataFrame({"xs": ["1; 2", "", "3", ""]}).to_csv(tmp_path / "new.csv", index=False)
    assert read_table(tmp_path / "new.csv", ["xs"], ReadOptions()).cells["xs"] == [
        "1; 2",
        "",
        "3",
        "",
    ]
