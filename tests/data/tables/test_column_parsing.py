import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.tables.column_parsing import parse_column


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "7"], {}, [1234.5, 7]),
        (["1.234,5", "7"], {}, [1234.5, 7]),
        (["1\N{NO-BREAK SPACE}234,5", "−7"], {}, [1234.5, -7]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1,234", "7"], {"decimal": "point"}, [1234, 7]),
        (["1.234", "7"], {"decimal": "comma"}, [1234, 7]),
        (["1.234", "n/a", "#DIV/0!", ""], {}, [1.234, np.nan, np.nan, np.nan]),
        (["1.5", "> 10"], {"censored": "bound"}, [1.5, 10]),
        (["1.5", "<=10"], {"censored": "drop"}, [1.5, np.nan]),
        (["<=50K", ">50K"], {}, ["<=50K", ">50K"]),
        (["1", "2", "3+"], {}, ["1", "2", "3+"]),
        (["007", "7"], {}, ["007", "7"]),
    ],
)
def test_parses_separators_missing_values_and_censored_values(cells, options, expected):
    np.testing.assert_equal(parse_column(pd.Series(cells), ReaderOptions(**options)).tolist(), expected)


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda number: round(number, 2)), min_size=1), st.sampled_from([",.", ".,", " ,"])
)
def test_numbers_round_trip_in_every_decimal_format(numbers, separators):
    cells = [f"{number:,.2f}".translate(str.maketrans(",.", separators)) for number in numbers]
    assert parse_column(pd.Series(cells), ReaderOptions()).tolist() == pytest.approx(numbers)
