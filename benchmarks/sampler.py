"""The exact samplers against OpenDP's, at the scale of a block's detailed query."""

import time
from fractions import Fraction

import numpy as np
import opendp.prelude as dp

from benchmarks.common import report
from das.confidential.noise.sampler import draw
from das.confidential.noise.stream import RunKey
from das.model.budget import GAUSSIAN, GEOMETRIC, Noise

OURS, THEIRS = (25_000, 2016), 100_000


def main() -> None:
    dp.enable_features("contrib")
    counts, rows = dp.vector_domain(dp.atom_domain(T=int)), []
    scale = Fraction(214437516707, 21246481300)
    for noise, theirs in (
        (Noise(GAUSSIAN, scale), dp.m.make_gaussian(counts, dp.l2_distance(T=int), float(scale) ** 0.5)),
        (Noise(GEOMETRIC, Fraction(9, 4)), dp.m.make_laplace(counts, dp.l1_distance(T=int), 2.25)),
    ):
        key, zeros = RunKey.fresh(), np.zeros(THEIRS, np.int32)
        draw(key, noise, 0, 0, np.arange(1), 1)  # load the compiled code and the table
        started = time.perf_counter()
        for start in range(0, OURS[0], 5000):  # a pack at a time, as in a run
            draw(key, noise, 5, 10, np.arange(start, start + 5000), OURS[1])
        between = time.perf_counter()
        theirs(zeros)
        ours = np.prod(OURS) / (between - started)
        opendp = THEIRS / (time.perf_counter() - between)
        rates = {"das, million a second": ours / 1e6, "OpenDP, thousand a second": opendp / 1e3}
        rows.append({"mechanism": noise.mechanism, **rates, "ratio": ours / opendp})
    report("sampler", rows)


if __name__ == "__main__":
    main()
