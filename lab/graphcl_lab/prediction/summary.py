"""What a predictor's validation found. It is stored with the predictor."""

from dataclasses import asdict, dataclass

from graphcl_lab.evaluation.protocol import METRIC_TITLES
from graphcl_lab.prediction.candidates import CANDIDATE_TITLES, PRETRAINED_CANDIDATES


@dataclass(frozen=True)
class ValidationSummary:
    """All scores are on the same held-out graphs. `candidates` has each model's own, and includes `controls`.

    `score_without_embeddings` repeats the choice without the pre-trained encoder, and `embedding_margin` is the
    half-width of the 95% interval of its difference from `score`. Both are None if no choice was made.
    """

    metric: str
    protocol: str
    labelled: int
    score: float
    weights: dict[str, float]
    candidates: dict[str, float]
    controls: dict[str, float]
    excluded: dict[str, str]  # the reason for each model that was not tried
    caution: str | None  # why the labels are too few for precise scores
    score_without_embeddings: float | None = None
    embedding_margin: float | None = None

    @property
    def model(self) -> str:
        return " + ".join(self.weights)

    @property
    def embedding_gain(self) -> float | None:
        return None if self.score_without_embeddings is None else self.score - self.score_without_embeddings

    def format_score(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{3 if self.metric == 'r2' else 1}f}"

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"model": self.model, "embedding_gain": self.embedding_gain}

    @property
    def lines(self) -> list[str]:
        is_chosen = self.embedding_gain is not None
        members = [f"{weight:.0%} {name} ({CANDIDATE_TITLES[name]})" for name, weight in self.weights.items()]
        model = ", ".join(members) if len(members) > 1 else members[0].removeprefix("100% ")
        others = {name: value for name, value in self.candidates.items() if name not in self.controls}
        lines = [
            f"Model: {'a blend of ' * (len(members) > 1)}{model}",
            f"Score: {self.format_score(self.score)}, {METRIC_TITLES[self.metric]} ({self.protocol})"
            + "; the model was chosen without the labels that score it" * is_chosen,
            is_chosen
            and "Each model alone: " + ", ".join(f"{name} {self.format_score(others[name])}" for name in others),
            "Controls: "
            + ", ".join(
                f"{CANDIDATE_TITLES[name]} {self.format_score(value)}" for name, value in self.controls.items()
            ),
            self.excluded and "Not tried: " + ", ".join(f"{name} ({reason})" for name, reason in self.excluded.items()),
            self._describe_embedding_gain(),
        ]
        return [line for line in lines if isinstance(line, str)]

    def _describe_embedding_gain(self) -> str | None:
        gain, margin = self.embedding_gain, self.embedding_margin
        if gain is None or margin is None:
            return None
        names = " and ".join(name for name in PRETRAINED_CANDIDATES if name in self.candidates)
        return (
            f"The embeddings added {self.format_score(gain, '+')}, where noise is ±{self.format_score(margin)}: "
            f"the same choice without {names} scores {self.format_score(self.score - gain)}."
        )
