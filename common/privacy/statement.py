"""A run's privacy statement, as it is stored and as it is shown."""

from decimal import ROUND_CEILING, Context

from pydantic import BaseModel, ConfigDict

from common.text import labelled

SEEDED = "it was seeded, and the seed regenerates the noise"
NO_ROSTER = "its roster was read off the ratings, so it shows who has any (give --roster)"
ORDINARY_FLOATS = (
    "ordinary floats, as in any simulation: the proof assumes exact arithmetic. A deployment "
    "samples noise exactly"
)
UNPROTECTED = "it has no privacy guarantee"


def rounded_up(bound: float, digits: int = 4) -> str:
    """Format an upper bound to `digits` significant digits, rounded up so that it stays one."""
    shown = Context(digits, ROUND_CEILING).create_decimal(f"{bound:.12g}")
    return f"{float(shown):g}"


class Statement(BaseModel):
    """A run's privacy guarantee, its assumptions, and whether its model may be released.

    An epsilon of None means no guarantee.
    """

    model_config = ConfigDict(frozen=True)

    mechanism: str
    """The value of `--privacy`, or a plug-in's name."""
    epsilon: float | None = None
    """One user's total over the whole run. It is unset if there is no guarantee."""
    delta: float | None = None
    """The delta at which that epsilon holds."""
    trust: str = "none"
    """The trust model in a word: `local`, `central`, or `none` if there is no guarantee."""
    unit: str = "one user's whole data: their ratings and outgoing trust edges"
    """What the guarantee protects."""
    neighbours: str | None = None
    """Which data sets the guarantee makes hard to tell apart."""
    trusted: str | None = None
    """Who must be trusted."""
    public: tuple[str, ...] = ()
    """What is assumed to be known to everyone."""
    item_columns: tuple[str, ...] = ()
    """The columns of the item table that the release holds, and so takes to be public."""
    sampler: str | None = None
    """How the noise was drawn, if not by a sampler that is safe against floating-point attacks."""
    epsilon_per_upload: float | None = None
    """The epsilon of a single upload that is known to have been made."""
    uploads_per_user: int | None = None
    """The most uploads that one user makes."""
    pure_epsilon: float | None = None
    """The total at delta 0, where the mechanism has one."""
    noise_multiplier: float | None = None
    """The scale of the noise, in units of the clip."""
    declared_by_plugin: bool = False
    """Whether the epsilon rests on a plug-in's word."""
    releasable: bool = False
    """Whether the guarantee covers all of `release/`, so that it may be shared."""
    unreleasable_because: tuple[str, ...] = ()
    """The reasons, if it may not."""

    def __repr__(self) -> str:
        return f"<Statement {self.headline()}; {'' if self.releasable else 'not '}releasable>"

    def __str__(self) -> str:
        return labelled(self.facts())

    @property
    def has_mechanism(self) -> bool:
        """Whether any protection was chosen, even one that has no guarantee."""
        return self.mechanism != "none"

    def headline(self) -> str:
        """The mechanism and its total epsilon and delta, in one line."""
        if self.epsilon is None:
            return f"{self.mechanism}: no guarantee"
        declared = ", as declared by the plug-in" if self.declared_by_plugin else ""
        spent = f"epsilon {rounded_up(self.epsilon)} at delta {rounded_up(self.delta or 0, 3)}"
        return f"{self.mechanism}: {spent} over the whole run{declared}"

    def facts(self) -> dict[str, str]:
        """The statement as labelled sentences."""
        facts = {"Privacy": self.headline()}
        if self.epsilon is not None:
            if self.epsilon_per_upload is not None:
                pure = (
                    ""
                    if self.pure_epsilon is None
                    else f"; {rounded_up(self.pure_epsilon)} at delta 0"
                )
                facts["Uploads"] = (
                    f"at most {self.uploads_per_user} a user, "
                    f"epsilon {rounded_up(self.epsilon_per_upload)} each{pure}"
                )
            facts |= {
                "Protects": self.unit,
                "Neighbours": self.neighbours or "",
                "Trusted": self.trusted or "",
                "Public": "; ".join(self.public),
            }
            if self.item_columns:
                facts["Item columns"] = ", ".join(self.item_columns)
            if self.sampler:
                facts["Sampler"] = self.sampler
        reasons = "; ".join(self.unreleasable_because)
        facts["Releasable"] = "yes" if self.releasable else f"no: {reasons}"
        return facts
