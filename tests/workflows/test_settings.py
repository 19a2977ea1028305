import pytest

from graphcl_core import AttrMask, Compose, NodeDrop, OneOf, Subgraph
from graphcl_lab.workflows.settings import format_view, parse_view


@pytest.mark.parametrize("view", [NodeDrop(0.3, -1), OneOf(Compose(AttrMask(), NodeDrop(1)), Subgraph(0.5, "depth"))])
def test_parse_view_inverts_format_view(view):
    assert parse_view(format_view(view)) == view
