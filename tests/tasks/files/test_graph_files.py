"""Graph files that other programs write."""

import json

import pandas as pd
import pytest

import houdini
from houdini.tasks.inputs.graphs import adjacency, read_graphs
from houdini.tasks.tables.typed import table_of_frame


def read(path, text):
    path.write_text(text)
    ((graph, _),) = read_graphs(table_of_frame(pd.DataFrame({"g": [path]}), ["g"]), "g")
    return graph


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("", "", [7, 3]),
        ('label "a"', "", [7, 3]),
        ('label "a"', 'label "a"', [7, 3]),
        ('label "b"', 'label "a"', ["b", "a"]),
    ],
)
def test_gml_needs_no_labels(tmp_path, first, second, names):
    nodes = f"node [ id 7 x 1 {first} ] node [ id 3 x 2 {second} ]"
    graph = read(tmp_path / "g.gml", f"graph [ {nodes} edge [ source 7 target 3 ] ]")
    assert list(graph.nodes(data="x")) == list(zip(names, [1, 2], strict=True))
    assert adjacency(graph) == [[1], [0]]


@pytest.mark.parametrize("key", ["links", "edges"])
def test_json_edges_must_name_nodes(tmp_path, key):
    def graph(nodes):
        document = {"nodes": nodes, key: [{"source": 0, "target": 1}]}
        return read(tmp_path / "g.json", json.dumps(document))

    assert adjacency(graph([{"x": 1}, {"x": 2}])) == [[1], [0]]
    for ids, words in [("ab", "do not exist: 0, 1"), ("01", "0, 1"), ([0, 1, 1], "the same id")]:
        with pytest.raises(houdini.HoudiniError, match=rf"column 'g': in .*g\.json, .*{words}"):
            graph([{"id": name} for name in ids])


def test_graphml_edges_must_name_nodes(tmp_path):
    text = (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="undirected">'
        '<node id="a"/><node id="b"/><edge source="a" target="%s"/></graph></graphml>'
    )
    assert len(read(tmp_path / "g.graphml", text % "b")) == 2
    with pytest.raises(houdini.HoudiniError, match="do not exist: 'c'"):
        read(tmp_path / "g.graphml", text % "c")
