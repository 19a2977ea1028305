import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core.data.csr import counts_to_ptr, gather_segments, ptr_to_index
from graphcl_core.data.wl_hash import factorize_hashes


@given(st.lists(st.sampled_from([0, 1, 2, 2**20, 2**21, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1)))
def test_hashes_are_indexed_by_first_occurrence(values):
    indices, first_rows, counts = factorize_hashes(np.array(values, np.uint64))
    distinct = list(dict.fromkeys(values))
    assert indices.tolist() == [distinct.index(value) for value in values]
    assert first_rows.tolist() == [values.index(value) for value in distinct]
    assert counts.tolist() == [values.count(value) for value in distinct]


@given(st.lists(st.integers(0, 4), min_size=1), st.data())
def test_ptr_to_index_and_gather_segments(sizes, data):
    ptr, groups = counts_to_ptr(np.array(sizes)), data.draw(st.lists(st.integers(0, len(sizes) - 1)))
    assert ptr_to_index(ptr).tolist() == [group for group, size in enumerate(sizes) for _ in range(size)]
    new_ptr, items = gather_segments(ptr, np.array(groups, np.int64))
    assert np.diff(new_ptr).tolist() == [sizes[group] for group in groups]
    assert items.tolist() == [item for group in groups for item in range(ptr[group], ptr[group + 1])]
