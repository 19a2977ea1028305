"""Size limits on input. Readers check them before they allocate."""

BYTES = "bytes unpacked"
LIMITS = {"graphs": 5_000_000, "edge rows": 100_000_000, "nodes": 200_000_000, BYTES: 4 * 2**30}


class SizeLimitError(ValueError):
    """Aborts the reading of a directory, whereas any other ValueError skips one file."""


def check_limit(count: int, quantity: str, subject: str, advice: str = "Split it, or take a sample.") -> None:
    if count > (limit := LIMITS[quantity]):
        formatted = f"{limit / 2**30:g} GiB uncompressed" if quantity == BYTES else f"{limit:,} {quantity}"
        raise SizeLimitError(f"{subject} exceeds the limit of {formatted}. {advice}")
