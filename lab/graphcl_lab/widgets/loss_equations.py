"""Renders a loss as equations that add up as printed."""

from collections.abc import Mapping
from decimal import Decimal

import numpy as np
from markupsafe import Markup

from graphcl_lab.widgets import markup as m
from graphcl_lab.workflows.batch_loss import LossTerms

MAX_LISTED_COSINES = 24
GENERAL_TERM = Markup(
    '<i>ℓ<sub>a</sub></i> = −log <span class="gcl-fraction"><span>exp(cos<sub><i>aa</i></sub> / τ)</span>'
    "<span>Σ<sub><i>{}</i></sub> exp(cos<sub><i>ab</i></sub> / τ)</span></span>"
)


def format_number(value: float | Decimal, spec: str = ".3f") -> str:
    return use_minus_sign(format(value, "z" + spec))


def use_minus_sign(text: str) -> str:
    return text.replace("-", "−")


def render_equation(text: str) -> Markup:
    first, *rest = use_minus_sign(text).split(" = ")
    return m.tag("div", "formula", m.tag("span", "", first), *(m.tag("span", "", f"= {part}") for part in rest))


def render_summands(summands: Mapping[str, float], total: float) -> Markup:
    """The summands are rounded so that they add up to the rounded `total`."""
    exact = 1000 * np.array([*summands.values()], float)
    rounded = exact.round()
    missing = round(1000 * round(total, 3) - rounded.sum())
    rounded[np.argmax(np.sign(missing) * (exact - rounded))] += missing
    parts = []
    for index, (name, value) in enumerate(zip(summands, rounded / 1000, strict=True)):
        parts += [m.tag("i", "", "−" if value < 0 else "+")] * bool(index or value < 0)
        parts.append(m.tag("span", "", m.tag("b", "", format_number(abs(value))), name))
    result = m.tag("span", "", m.tag("b", "", format_number(total)), "loss of the batch")
    return m.tag("div", "metrics summands", result, m.tag("i", "", "="), *parts)


def render_nt_xent_term(terms: LossTerms, row: int, column: int) -> Markup:
    """Render the term of `row` with its values substituted, and highlight the contribution of `column`."""
    cosines, loss, temperature = terms.cosines[row], terms.row_losses[row], Decimal(f"{terms.temperature:.12g}")
    summands = [index for index in np.argsort(-cosines) if terms.denominator_mask[row, index]]
    shown = column if column in summands else summands[0]
    others = [index for index in summands if index != shown]
    for digits in range(4, 13):  # the fewest with which the printed numbers give the printed result
        printed = {index: Decimal(f"{cosines[index]:.{digits}f}") for index in (row, *summands)}
        remainder = Decimal(f"{sum((printed[index] / temperature).exp() for index in others):.{digits + 1}g}")
        result = ((printed[shown] / temperature).exp() + remainder).ln() - printed[row] / temperature
        if format_number(result) == format_number(loss):
            break

    def render_exponential(index: int) -> Markup:
        text = f"exp({format_number(printed[index], 'f')} / {temperature})"
        return m.tag("mark" if index == column else "span", "", text)

    denominator = m.tag("span", "", render_exponential(shown), f" + {format_number(remainder, 'g')}" * bool(others))
    fraction = m.tag("span", "fraction", m.tag("span", "", render_exponential(row)), denominator)
    formula = m.tag(
        "div",
        "formula",
        m.tag("span", "", GENERAL_TERM.format("b" if terms.include_positive else "b ≠ a")),
        m.tag("span", "", "= −log ", fraction),
        m.tag("span", "", "= ", m.tag("b", "", format_number(loss))),
    )
    text = f"{format_number(remainder, 'g')} sums {len(others)} more term{'s' * (len(others) > 1)}"
    if len(others) <= MAX_LISTED_COSINES:
        text += f", with the cosines {', '.join(format_number(printed[index], 'f') for index in others)}"
    remainder_note = m.render_note(f"{text}. The matrix rounds to two decimals.") if others else ""
    return formula + m.render_note(_explain_cell(terms, row, column)) + remainder_note


def _explain_cell(terms: LossTerms, row: int, column: int) -> str:
    size, fraction = len(terms.batch.rows), terms.denominator_fractions[row, column]
    text = f"This negative makes up {fraction:.0%} of its row's denominator."
    if row == column:
        role = f"makes up {fraction:.0%} of" if terms.include_positive else "is not in"
        text = f"This positive ranks {terms.ranks[row]:g} of {size} in its row, and {role} the denominator."
    elif row == column % size:
        text = "This is the anchor itself, which is not in the denominator."
    elif terms.batch.same_class_mask[row, column % size]:
        text += " It has the anchor's class, yet the loss, which sees no labels, pushes the two apart."
    if terms.row_losses[row] < 0:
        text += (
            " The term is negative because the positive outweighs all the negatives together, so the ratio exceeds 1. "
            "With SimCLR's denominator it cannot."
        )
    return text
