"""What a workload found: its tables, and its times beside their targets."""

from dataclasses import dataclass, field

MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Figure:
    """The time of one engine, or with another unit its size."""

    name: str
    value: float
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Score:
    work: str
    ours: Figure
    other: Figure
    target: float
    """The greatest ratio of ours to the other that meets it."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours.value / self.other.value

    def cells(self) -> list[str]:
        def value(figure: Figure) -> str:
            if self.unit != "s":
                return f"{figure.value:,.0f} {self.unit}"
            return f"{figure.value:.3g} s" if figure.value >= 0.9995 else f"{1000 * figure.value:.3g} ms"

        peaks = [f"{figure.peak_bytes // MEBIBYTE:,}" for figure in (self.ours, self.other) if figure.peak_bytes]
        ratio = f"{self.ratio:.2f}" if self.ratio <= self.target else f"**{self.ratio:.2f}, missed**"
        other = f"{self.other.name}: {value(self.other)}"
        return [self.work, value(self.ours), other, ratio, f"{self.target:.3g}", " / ".join(peaks)]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def scoreboard(scores: list[Score]) -> str:
    header = ["work", "Lakebed", "beside", "ratio", "target", "peak MiB, ours / theirs"]
    return markdown(header, [score.cells() for score in scores])


@dataclass
class Report:
    tables: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self.tables.append(f"### {title}\n\n{markdown(header, rows)}")
        print("\n" + self.tables[-1], end="", flush=True)

    def score(self, work: str, figures: list[Figure], target: float, unit: str = "s") -> None:
        """Holds the first of `figures`, which is ours, to the best of the others."""
        if len(figures) > 1:
            self.scores.append(Score(work, figures[0], min(figures[1:], key=lambda other: other.value), target, unit))
