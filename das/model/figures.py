"""Privacy figures as text. Each is rounded up, so that what is printed is never less than the loss."""

from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction


def up(value: float, decimals: int = 2) -> str:
    """Write a figure with this many decimals, rounded up."""
    rounded = Decimal(repr(value)).quantize(Decimal(1).scaleb(-decimals), ROUND_CEILING, Context(prec=400))
    return f"{rounded:,f}"


def digits_up(value: Fraction | float) -> str:
    """Write a figure with at most six significant digits, rounded up."""
    exact = Fraction(repr(value)) if isinstance(value, float) else value
    rounded = Context(prec=6, rounding=ROUND_CEILING).divide(exact.numerator, exact.denominator)
    return f"{float(rounded):.6g}"
