import pytest
import torch

from common import trainer as module
from common.errors import RunError
from common.trainer import Schedule, Trainer


def line():
    model = torch.nn.Linear(3, 1)
    for weight in model.parameters():
        torch.nn.init.constant_(weight, 0.3)
    return model


def least_squares(model, *, seeded=True):
    def epoch(generator):
        for _ in range(3):
            inputs = torch.tensor(generator.random((8, 3))).float() if seeded else torch.eye(3)
            model.zero_grad()
            (model(inputs) - 2).square().mean().backward()
            yield

    return epoch


def test_steps_equal_torchs_adam_with_cosine_decay():
    ours, theirs = line(), line()
    trainer = Trainer(ours, lambda: 0.0, Schedule(5, 0.1, decay=True), seed=0)
    trainer.run(least_squares(ours, seeded=False))
    optimiser = torch.optim.Adam(theirs.parameters(), lr=0.1)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 5)
    for _ in range(5):
        for _ in least_squares(theirs, seeded=False)(None):
            optimiser.step()
        decay.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_it_stops_when_patience_ends_and_keeps_the_best_weights():
    model, scores, seen = line(), iter([0.1, 0.5, 0.5, 0.2, 0.9]), []

    def validate():
        seen.append(model.weight.detach().clone())
        return next(scores)

    trainer = Trainer(model, validate, Schedule(50, 0.1, validate_every=2, patience=2), seed=0)
    trainer.run(least_squares(model))
    trainer.use_best()
    assert (trainer.epoch, trainer.best) == (8, (4, 0.5))
    assert torch.equal(model.weight, seen[1])


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CHECKPOINT_SECONDS", 0)

    def train(**options):
        model = line()
        trainer = Trainer(model, lambda: model.bias.item(), Schedule(10, 0.1, decay=True), seed=1)
        trainer.run(least_squares(model), **options)
        return model.weight.tolist(), trainer.curve

    def kill(epoch):
        if epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=tmp_path / "state", after_epoch=kill)
    epochs = []
    assert train(checkpoint=tmp_path / "state", after_epoch=epochs.append) == train()
    assert epochs == [6, 7, 8, 9, 10]


def test_divergence_is_an_error():
    model = line()
    with pytest.raises(RunError, match="lower learning_rate"):
        Trainer(model, lambda: 0.0, Schedule(3, 1e38), seed=0).run(least_squares(model))
