"""Each format variant of a table reads like the clean table, or gives an error that names the cause."""

import io
import unicodedata

import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_lab.data.options import AmbiguousInputError

MOLECULES = "smiles,name,label\nCCO,007,1.5\nc1ccccc1,NA,2.25\nCCN,café,-3\n"
EDGES = "graph,source,target,label\n01,007,7,a\n01,7,NA,a\n1,José,null,b\n1,null,7,b\n"


def map_lines(transform):
    return lambda text: "".join(f"{transform(line)}\n" for line in text.splitlines())


VARIANTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "aligned with spaces": lambda text: text.replace(",", "   "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "title": lambda text: "My SMILES and graphs, 2024\n\n" + text,
    "export details": lambda text: "Name,Export 4\nSource,Lab workbook\n\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "uppercase header": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "extra spaces": map_lines(lambda line: f" {line.replace(',', ' , ')}\N{NO-BREAK SPACE}"),
    "quotes": map_lines(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "trailing separator": map_lines(lambda line: line + ","),
    "reversed columns": map_lines(lambda line: ",".join(line.split(",")[::-1])),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "repeated header": lambda text: text + text.partition("\n")[0],
}


def check_molecules(graphs):
    assert graphs.names.tolist() == ["007", "NA", "café"] and graphs.labels.tolist() == [1.5, 2.25, -3]
    assert graphs.sizes.tolist() == [3, 6, 3] and "skipped" not in graphs.info


def check_edges(graphs):
    assert graphs.names.tolist() == ["01", "1"] and graphs.labels.tolist() == ["a", "b"]
    actual = [{frozenset(edge) for edge in graph.edges} for graph in graphs.to_networkx()]
    assert actual == [
        set(map(frozenset, pairs)) for pairs in ([("007", "7"), ("7", "NA")], [("José", "null"), ("null", "7")])
    ]


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_read_like_the_clean_table(write_file, variant):
    check_molecules(lab.load(write_file("molecules.CSV", VARIANTS[variant](MOLECULES))))
    check_edges(lab.load(write_file("edges.txt", VARIANTS[variant](EDGES))))


@pytest.mark.parametrize(("text", "check"), [(MOLECULES, check_molecules), (EDGES, check_edges)])
def test_reads_dataframe_parquet_gzip_and_workbook(tmp_path, text, check):
    frame = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    check(lab.load(frame))
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv.gz")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"Notes": ["measured in May"]}).to_excel(workbook, sheet_name="About", index=False)
        frame.to_excel(workbook, sheet_name="Data", startrow=3, startcol=2, index=False)
    for name in ("a.parquet", "a.csv.gz", "a.xlsx"):
        check(lab.load(tmp_path / name))


def test_several_data_sheets_require_the_sheet_option(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        for sheet, smiles in {"May": ["CCO"], "June": ["CCO", "oops", "CCC"]}.items():
            pd.DataFrame({"smiles": smiles}).to_excel(workbook, sheet_name=sheet, index=False, startrow=1)
    with pytest.raises(AmbiguousInputError, match="May, June"):
        lab.load(tmp_path / "a.xlsx")
    graphs = lab.load(tmp_path / "a.xlsx", sheet="june")
    assert len(graphs) == 2 and graphs.info["skipped"][0]["row"] == 4


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_text_requires_the_encoding_option(write_file, encoding):
    path = write_file("a.csv", MOLECULES.encode(encoding))
    with pytest.raises(ValueError, match="--encoding"):
        lab.load(path)
    check_molecules(lab.load(path, encoding=encoding))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "smiles,label\n", "no rows"),
        ("a.csv", "smiles,label\nCCO,1,5\nCCC,2\n", "Row 2 .* more cells"),
        ("a.csv", 'smiles,name\nCCO,"ethanol\nCCC,propane\n', "unclosed quote"),
        ("a.csv", "<!DOCTYPE html>\n<html>", "web page"),
        ("a.csv", "buyer,seller\nann,bob\nbob,cy\n", "--source-column"),
        ("a.txt", "1 2 3 4\n2 3\n3 4 1\n", "--source-column"),
        ("a.csv", "smiles a,smiles b\nCCO,CCC\n", "several columns of SMILES"),
        ("a.csv", "smiles,label\nCCO,1.5\nCCC,>10000\n", "'>10000' in row 3"),
        ("a.csv", "smiles,label\nCCO,1.5\nCCN,2.5\nCCC,about 3\n", "'about 3' in row 4"),
        ("a.csv", "smiles,label\nCCO,1.5\nCCC,inf\n", "row 3, which is infinite"),
        ("a.csv", "smiles;label\nCCO;1,234\nCCC;7\n", "--decimal"),
        ("a.csv", "smiles\nwater\nsalt\n", "None of the 2 rows"),
        ("a.xlsx", "not a workbook", "Cannot read workbook"),
        ("a.parquet", "not parquet", "Cannot read Parquet"),
        ("a.csv.gz", "not gzip", "not a whole archive"),
        ("a.pkl", "anything", "Pickles are never opened"),
        ("a.json", '{"nodes": [', "not valid JSON"),
        ("a.json", '[{"a": 1}]', "not node-link JSON"),
        ("a.json", '{"nodes": [{"id": "a"}, {}], "links": [{"source": "a", "target": "b"}]}', "every node an"),
        ("a.graphml", "<graphml><graph>", "not valid GRAPHML"),
        ("a.gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "not valid GML"),
    ],
)
def test_invalid_file_gives_an_error_that_names_the_cause(write_file, run_cli, name, content, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file(name, content))
    assert run_cli("info", write_file(name, content)).exit_code == 1
