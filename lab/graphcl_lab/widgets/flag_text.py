"""Rewrites the CLI flags in a library message as the names of the dashboard's controls."""

import re

from graphcl_core.settings import list_all_hyperparameters
from graphcl_lab.data.options import OPTION_DECLARATIONS, format_flag
from graphcl_lab.figures.theme import format_label

FLAG_PATTERN = re.compile(
    r"(?<![\w-])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?![\w-])(?: (?P<value>'[^']*'|[\w*]+(?:[-,]\w+)*))?"
)
OTHER_FLAGS = ("--split", "--method", "--loss", "--encoder", "--views", "--run", "--runs", "--ordered")
KEYWORD_VALUES = ("random", "structure")
PHRASES = {
    "--directed": "“Direction: Directed”",
    "--undirected": "“Direction: Undirected”",
    "--unweighted": "“Weights: Ignored”",
    "--no-header": "“Header: No”",
    "--as-written": "“Salts: Kept”",
    "--level node": "“Items: Nodes”",
    "--level graph": "“Items: Graphs”",
    "`graphcl info --json`": "`lab.describe(graphs)`",
}


def replace_flags(text: str) -> str:
    """For example, `--label COLUMN` becomes “Label”. The flags of other programs are unchanged."""
    if "--" not in text:
        return text
    for phrase, replacement in PHRASES.items():
        text = text.replace(phrase, replacement)
    text = re.sub(r"add --using (\w+)", r"choose “Model: \1”", text).replace("--using", "“Model”")
    labels = {flag: format_label(flag[2:]) for flag in OTHER_FLAGS}
    labels |= {format_flag(name): item.label or format_label(name) for name, item in list_all_hyperparameters().items()}
    options = {format_flag(name): item for name, item in OPTION_DECLARATIONS.items()}
    labels |= {flag: item.label for flag, item in options.items()}

    def replace_flag(match: re.Match[str]) -> str:
        flag, value = match["flag"], match["value"] or ""
        if flag not in labels:
            return match[0]
        choices = {choice: label for label, choice in options[flag].choices.items()} if flag in options else {}
        if value in choices or value in KEYWORD_VALUES or value[:1].isdigit() or value.startswith("'"):
            return f"“{labels[flag]}: {choices.get(value) or value.strip("'")}”"
        return f"“{labels[flag]}”" + f" {value}" * bool(value and not value.isupper())  # in capitals, a placeholder

    return FLAG_PATTERN.sub(replace_flag, text)
