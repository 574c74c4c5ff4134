"""Privacy figures as text. Each is rounded up, so that what is printed is never less than the loss."""

from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction


def up(value: float, decimals: int = 2) -> str:
    """With this many decimals."""
    rounded = Decimal(repr(value)).quantize(Decimal(1).scaleb(-decimals), ROUND_CEILING, Context(prec=400))
    return f"{rounded:,f}"


def digits_up(value: Fraction | float) -> str:
    """With at most six significant digits."""
    exact = Fraction(repr(value)) if isinstance(value, float) else value
    return f"{float(Context(prec=6, rounding=ROUND_CEILING).divide(exact.numerator, exact.denominator)):.6g}"
