import networkx as nx

import graphcl_lab as lab


def test_draw_escapes_graph_names():
    html = lab.draw([nx.Graph([(0, 1)], name="<img src=x>")]).data
    assert "&lt;img src=x&gt;" in html and "<img" not in html and html.count("<svg") == 1
