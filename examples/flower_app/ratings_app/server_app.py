"""The server: it plans a private run, scores each round's weights, and saves the model."""

from pathlib import Path

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

import coldframe.flower
from ratings_app import data

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = coldframe.flower.strategy(
        grid, items=data.catalogue(), scale=data.SCALE, epsilon=float(context.run_config["epsilon"])
    )
    test, history = data.public_panel()

    def evaluate(server_round: int, arrays: ArrayRecord) -> MetricRecord:
        return MetricRecord({"rmse": strategy.model(arrays).evaluate(test, history)["rmse"]})

    result = strategy.start(
        grid, strategy.arrays(), num_rounds=strategy.num_rounds, evaluate_fn=evaluate
    )
    release = strategy.save(Path(str(context.run_config["out"]), str(context.run_id)))

    first, *_, last = (scores["rmse"] for scores in result.evaluate_metrics_serverapp.values())
    print(f"RMSE on synthetic ratings: {first:.3f} before training, {last:.3f} after")
    print(f"Item table: {result.arrays['item_table'].numpy().shape}")
    print(f"Privacy: {release.privacy.headline()}")
    print(f"Saved: {release.path}")
