"""The Markdown tables of `compare.py`. A figure is the median of its runs, and so is a ratio."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from sets import GOALS, TARGETS, WORK
from tools import Report


@dataclass
class Timing:
    """One run of a workload on every engine. NumPyro is the first of the peers."""

    ours: Report
    peers: list[Report]
    burn: Report | None

    @property
    def fastest(self) -> Report:
        return max(self.peers, key=lambda peer: peer["steps_per_second"])

    @property
    def ratio(self) -> float:
        return self.ours["steps_per_second"] / self.fastest["steps_per_second"]


def sampling_ratio(run: Report) -> float:
    return run["sumout"]["ess_per_second"] / run["stan"]["ess_per_second"]


def print_table(rows: list[dict[str, str]]) -> None:
    """Prints the columns in which some row has something."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)] if rows else []
    if titles:
        print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for row in rows:
        print(f"| {' | '.join(row[title] for title in titles)} |")


def rate(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1}f}×"


def verdict(ratio: float, target: float | None) -> str:
    return "" if target is None else f"{target}×" + ", missed" * (ratio < target)


def ratio_cells(ratios: list[float]) -> dict[str, str]:
    extremes = f"{times(min(ratios))} to {times(max(ratios))}"
    return {"Ratio": times(median(ratios)), "Range": extremes * (len(ratios) > 1)}


def share_of_limit(name: str, steps_per_second: float, limits: Report) -> str:
    if name not in WORK:
        return ""
    flops, size = WORK[name]
    share, bound = max((flops / limits["flops"], "arithmetic"), (size / limits["bytes"], "memory"))
    return f"{steps_per_second * share:.0%} ({bound})"


def steps_row(name: str, runs: list[Timing], limits: Report) -> dict[str, str]:
    def ours(key: str) -> float:
        return median(run.ours[key] for run in runs)

    ratios = [run.ratio for run in runs]
    engines = ", ".join(sorted({run.fastest["engine"] for run in runs}))
    fastest = median(run.fastest["steps_per_second"] for run in runs)
    burn = [run.burn["steps_per_second"] for run in runs if run.burn]
    their_first_step = median(run.peers[0]["first_step_seconds"] for run in runs)
    their_peak = median(min(peer["peak_rss_bytes"] for peer in run.peers) for run in runs)
    return {
        "Workload": f"`{name}`",
        "Steps/s": rate(ours("steps_per_second")),
        "Fastest peer": f"{rate(fastest)} ({engines})",
        **ratio_cells(ratios),
        "Target": verdict(median(ratios), TARGETS.get(name)),
        "burn-ndarray": rate(median(burn)) if burn else "",
        "Of the limit": share_of_limit(name, ours("steps_per_second"), limits),
        "First step": f"{ours('first_step_seconds') * 1e3:.0f} ms",
        "Sooner": f"{their_first_step / ours('first_step_seconds'):,.0f}×",
        "Peak": f"{ours('peak_rss_bytes') / 1e6:.0f} MB",
        "Leaner": f"{their_peak / ours('peak_rss_bytes'):.1f}×",
    }


def sampling_row(name: str, runs: list[Report]) -> dict[str, str]:
    def typical(engine: str, key: str) -> float:
        return median(run[engine][key] for run in runs)

    return {
        "Posterior": f"`{name}`",
        "Least ESS/s": rate(typical("sumout", "ess_per_second")),
        "CmdStan's": rate(typical("stan", "ess_per_second")),
        **ratio_cells([sampling_ratio(run) for run in runs]),
        "Least ESS": rate(typical("sumout", "ess")),
        "CmdStan's ESS": rate(typical("stan", "ess")),
        "Time": f"{typical('sumout', 'seconds'):.3f} s",
        "CmdStan's time": f"{typical('stan', 'seconds'):.3f} s",
    }


def goal_rows(ratios: dict[str, float]) -> list[dict[str, str]]:
    """A row for each goal whose members were all timed."""
    rows = []
    for goal in GOALS:
        if all(name in ratios for name in goal.members):
            mean = geometric_mean(ratios[name] for name in goal.members)
            worst = min(goal.members, key=ratios.get)
            row = {
                "Set": goal.title,
                "Geometric mean": times(mean),
                "Target": verdict(mean, goal.mean),
                "Least": f"{times(ratios[worst])} (`{worst}`)",
                "Target for it": verdict(ratios[worst], goal.least),
            }
            rows.append(row)
    return rows
