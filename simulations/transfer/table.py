"""A finished transfer run, as text."""

from collections.abc import Iterator
from pathlib import Path

from common.privacy.statement import Statement
from common.runs import RunFolder
from common.summary.transfer import TransferSummary
from common.transfer.releases import is_synthetic

ARM_LABELS = {
    "popularity": "popularity",
    "base": "base, tuned L2",
    "paper_weight": "IDT, weight 0.5",
    "idt": "IDT, best weight above 0",
    "irt": "control: random (IRT)",
    "gaussian": "control: matched Gaussian",
    "chosen": "chosen on validation",
}
_COLUMNS = ("hr@5", "ndcg@5", "map@5", "hr@10", "ndcg@10", "map@10", "full_hr@10", "full_ndcg@10")


def describe(folder: Path) -> str:
    """Return the result table of a finished transfer run."""
    summary = RunFolder(folder).summary_as(TransferSummary)
    sections = (_inputs, _scores, _choices, _verdict, _privacy)
    return "\n\n".join(filter(None, ("\n".join(section(summary)) for section in sections)))


def _inputs(summary: TransferSummary) -> Iterator[str]:
    data = summary["data"]
    yield (
        f"Target: {data['name']}{' (synthetic)' * data['synthetic']}, {data['users']:,} users, "
        f"{data['items']:,} items, {data['interactions']:,} interactions"
    )
    counts = {
        "interactions were filtered out": data["interactions_filtered_out"],
        "users have under 3 items: they train, and are not tested": data[
            "users_with_too_few_items"
        ],
        "users have every item, and are left out": data["users_with_every_item"],
    }
    yield from (f"  {count:,} {text}" for text, count in counts.items() if count)
    for source in summary["sources"]:
        privacy = Statement(**source["privacy"])
        kind = "synthetic" if is_synthetic(privacy.mechanism) else "raw"
        stated = ", as its file states" if source["kind"] == "file" else ""
        yield (
            f"Source: {source['name']}, {source['rows']:,} {kind} features "
            f"({source['bytes'] / 1e6:.1f} MB); {privacy.headline()}{stated}"
        )


def _scores(summary: TransferSummary) -> Iterator[str]:
    seeds = len(summary["trials"])
    yield (
        f"{summary['method']}: {summary['data']['users_tested']:,} users' test items against 99 "
        f"negatives (full: against all items){f', mean of {seeds} seeds' * (seeds > 1)}"
    )
    titles = {key: key.upper().replace("FULL_", "full ").rjust(6) for key in _COLUMNS}
    yield "  ".join([" " * 25, *titles.values()])
    for arm, metrics in summary["arms"].items():
        if summary["sources"] or arm != "chosen":
            cells = (f"{metrics[key]:{len(title)}.4f}" for key, title in titles.items())
            yield "  ".join([ARM_LABELS[arm].ljust(25), *cells])


def _choices(summary: TransferSummary) -> Iterator[str]:
    for number, trial in enumerate(summary["trials"], 1):
        line = f"Split {number}: L2 {trial['l2']:g}"
        if summary["sources"]:
            line += f", weight {trial['weight']:g}"
        yield line + ("; zero won, so the model uses no transfer" * trial["zero_weight_won"])


def _verdict(summary: TransferSummary) -> Iterator[str]:
    if verdict := summary["verdict"]:
        yield verdict["text"]
        for rival, tests in verdict["idt_against"].items():
            test = tests[verdict["metric"]]
            yield (
                f"  against {ARM_LABELS[rival]}: {verdict['metric'].upper()} "
                f"{test['difference']:+.4f}, paired p = {test['p_value']:.2g}"
            )
        if is_synthetic(summary["privacy"]["mechanism"]):
            yield "  Synthetic features are Gaussian, so they cannot beat the matched Gaussian."
    elif summary["sources"]:
        yield "Add --controls to test whether the source helped."


def _privacy(summary: TransferSummary) -> Iterator[str]:
    if summary["sources"]:
        facts = Statement(**summary["privacy"]).facts()
        yield from (f"{label}: {text}" for label, text in facts.items())
        if any(source["kind"] == "file" for source in summary["sources"]):
            yield "A feature file's statement is its maker's, and cannot be checked here."
        yield "This is about the sources' features, in release/. The model is the target's own."
