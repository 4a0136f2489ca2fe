"""Write fixtures/data/panel.csv: 30 series of up to 5 times, with a response for each kind of term."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(7)
series, times = 30, 5
size = series * times
g, t = np.repeat(np.arange(series), times), np.tile(np.arange(1, times + 1), series)


def draw_autocorrelated(rho):
    steps = np.arange(times)
    return rng.multivariate_normal(np.zeros(times), rho ** abs(steps - steps[:, None]), series).ravel()


def draw_noise(sd=1.0):
    return rng.normal(0, sd, size)


x, dose = draw_noise(), rng.integers(0, 4, size)
true_u = draw_noise()
true_v = 0.5 * true_u + draw_noise()
shared = rng.standard_t(5, size)
mass = np.exp(0.3 * x + draw_noise(0.4))
panel = pd.DataFrame(
    {
        "g": [f"s{k:02}" for k in g],
        "t": t,
        "x": x,
        "w": draw_noise(),
        "dose": dose,
        "a": 1 + x + draw_autocorrelated(0.6),
        "b": x + draw_autocorrelated(0.4) * np.sqrt(5 / rng.chisquare(5, series))[g],
        "c": x + draw_noise() + rng.normal(0, 0.8, series)[g],
        "d": draw_autocorrelated(-0.4) - x,
        "k": rng.poisson(np.exp(2 + 0.3 * x + 0.5 * draw_autocorrelated(0.6))),
        "m": rng.poisson(np.exp(2 + 0.5 * draw_autocorrelated(0.4))),
        "ymo": np.array([0, 1.8, 2.4, 3])[dose] * (1 + 0.3 * x + rng.normal(0, 0.4, series)[g])
        + draw_noise(),
        "u": true_u + draw_noise(0.4),
        "v": true_v + draw_noise(0.4),
        "se": rng.uniform(0.3, 0.5, size),
        "yme": true_u * (1 + 0.5 * x) - 0.5 * true_v + draw_noise(),
        "p": x + shared + draw_noise(0.7),
        "q": shared + draw_noise(0.7),
        "mass": np.where(rng.random(size) < 0.1, np.nan, mass),
        "ymi": mass + draw_noise(0.8),
        "decay": (3 + rng.normal(0, 0.5, series)[g]) * np.exp(-0.4 * t) + draw_noise(0.2),
        "rating": np.digitize(x + rng.logistic(size=size), [-1, 0, 1.5]) + 1,
        "early": (t < 4).astype(int),
    }
)
panel = panel.round(3).sample(frac=0.95, random_state=1)  # shuffled, with gaps
panel.to_csv(Path(__file__).parents[1] / "fixtures" / "data" / "panel.csv", index=False)
