import pandas as pd

from graphcl_lab.data.tables.table_writer import write_csv


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "+x", "-2", "a"], "value": -1.5}), tmp_path / "a.csv", ())
    rows = (tmp_path / "a.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows] == ["'=name", "'=1+1", "'@x", "'-2+3", "'+x", "-2", "a"]
