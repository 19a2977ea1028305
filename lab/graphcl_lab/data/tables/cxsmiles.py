"""Keeps a CXSMILES in one cell of a text table. Its extension follows a space, and may contain commas."""

import re

CXSMILES_PATTERN = re.compile(rb'(?m)(?:^|(?<=[\t,;]))[^\s",;|]+ \|(?:[\w&^]+:|[($]|r\b)[^|"\n]*\|(?=[\s,;]|$)')


def quote_cxsmiles(data: bytes) -> bytes:
    return CXSMILES_PATTERN.sub(rb'"\g<0>"', data) if b" |" in data else data


def separate_names(data: bytes) -> bytes:
    """Put a tab between each line's SMILES, which may be quoted, and the rest of the line, which is its name."""
    return re.sub(
        rb'(?m)^[ \t]*("[^"\n]*"|\S+)[ \t]+(.*)', lambda match: match[1] + b"\t" + match[2].replace(b'"', b"'"), data
    )
