"""The sets of workloads, and the ratios that they aim at. `compare.py` needs no package for it."""

from dataclasses import dataclass

POINTS = 20_000

# A set has the modules NAME_data and NAME_numpyro, and a folder in benches/elbo.
SETS: dict[str, list[str]] = {
    "classic": ["schools", "gmm", "gmm_wide", "hmm", "lda", "logistic", "hierarchy", "dmm"],
    "everyday": [
        "gp",
        "sparse_gp",
        "gmm_full",
        "kalman",
        "state_space",
        "hmm_long",
        "raters",
        "garch",
        "volatility",
        "vae",
        "poisson_nmf",
        "beta_binomial",
        "hmm_states",
        "negbin",
        "full_rank",
        "radon",
    ],
    "further": [
        "tracker",
        "epidemic",
        "classifier",
        "adstock",
        "grades",
        "matches",
        "outliers",
        "claims",
        "factors",
        "seasons",
    ],
    "networks": ["conv_vae"],
}
# The peers that a set is checked against. NumPyro is timed on every set, and Pyro on its own.
CHECKED_BY: dict[str, list[str]] = {
    "classic": ["Pyro"],
    "everyday": ["NumPyro"],
    "further": ["NumPyro"],
    "networks": ["Pyro", "NumPyro"],
}
SET_OF: dict[str, str] = {name: owner for owner, names in SETS.items() for name in names}

# Each has a program in stan/, and a model in tests/posteriors.
POSTERIORS = [
    "nes1972",
    "eight_schools_noncentered",
    "garch11",
    "arma11",
    "hmm_example",
    "low_dim_gauss_mix",
]

# The ratios to the fastest peer that single workloads should reach.
TARGETS: dict[str, float] = {
    "schools": 5,
    "gmm": 12,
    "gmm_wide": 6,
    "hmm": 5,
    "lda": 8,
    "logistic": 2,
    "hierarchy": 15,
    "dmm": 2,
    "gp": 1.5,
    "sparse_gp": 2,
    "gmm_full": 10,
    "kalman": 10,
    "hmm_long": 3,
    "raters": 3,
    "garch": 3,
    "volatility": 3,
    "conv_vae": 1.5,
}


@dataclass(frozen=True)
class Goal:
    """The geometric mean and the least ratio that some workloads should reach."""

    title: str
    members: list[str]
    mean: float | None = None
    least: float | None = None


MULTIVARIATE = ["gp", "sparse_gp", "gmm_full", "kalman", "state_space"]
GOALS = [
    Goal("Classic", SETS["classic"], mean=10),
    Goal(
        "Everyday, without multivariate normals",
        [name for name in SETS["everyday"] if name not in MULTIVARIATE],
        mean=5,
        least=1.5,
    ),
    Goal("Everyday, with them", MULTIVARIATE),
    Goal("Further", SETS["further"], mean=5, least=1.5),
    Goal("NUTS against CmdStan", POSTERIORS, mean=6, least=1.2),
]

# The arithmetic and the bytes of data that no step could avoid.
WORK: dict[str, tuple[float, float]] = {
    "gmm": (20_000 * (2 * 22 + 14), 20_000 * 4),
    "gmm_wide": (200_000 * 16 * (8 * 8 + 14), 200_000 * 8 * 4),
    "hmm": (229 * 129 * 16 * (51 * 4 + 16 * 6 + 14), 229 * 129 * 51 * 4),
    "lda": (64_000 * (8 * 6 + 14), 64_000 * 4),
    "logistic": (100_000 * (54 * 4 + 28), 100_000 * 55 * 4),
    "hierarchy": (2_100_000 * 8 + 163_517 * 150, 2_100_000 * 12 + 163_517 * 28),
    "dmm": (3200 * 6 * 279_808, 279_808 * 12),
}
