import pytest

from common.config.sweep import StudySettings
from common.errors import InputError
from simulations.sweep.grid import make_grid, read_options


def grid_of(seeds=1, reference=False, **options):
    return make_grid(read_options(options), StudySettings(seeds=seeds, reference=reference))


def names(grid):
    return [trial.name.removesuffix("_seed-0") for trial in grid.trials]


def test_axes_multiply_whatever_their_order_and_spelling():
    grid = grid_of(3, privacy="laplace, central", epsilon="1,8,8.0")
    assert len(grid.trials) == 2 * 2 * 3
    assert grid.trials[0].name == "laplace_epsilon-1_seed-0"
    assert grid == grid_of(3, epsilon=[1, 8], privacy=("laplace", "central"))


def test_a_setting_collapses_for_the_mechanisms_that_lack_it():
    grid = grid_of(privacy="none,paper,central", epsilon="1,2")
    assert names(grid) == ["none", "paper", "central_epsilon-1", "central_epsilon-2"]
    grid = grid_of(privacy="laplace,central", uploads="1,2", sample_rate=0.5)
    assert names(grid) == ["laplace_uploads-1", "laplace_uploads-2", "central"]
    grid = grid_of(method="metafrs,biases", privacy="laplace,central", epsilon=4)
    assert [trial.axes["privacy"] for trial in grid.trials] == ["laplace", "none", "central"]


def test_seeds_share_splits_and_only_a_given_seed_fixes_the_noise():
    free = [trial.values for trial in grid_of(2, epsilon="1,2").trials]
    assert [values["split_seed"] for values in free] == [0, 1, 0, 1]
    assert not any("seed" in values for values in free)
    assert [trial.values["seed"] for trial in grid_of(2, seed=7).trials] == [7, 8]
    assert [trial.seed for trial in grid_of(seed="3,9").trials] == [3, 9]


def test_validation_ratings_are_kept_only_when_there_is_a_setting_to_pick():
    plain, tuned = grid_of(epsilon="1,2", dropout="0,0.5"), grid_of(rounds="2,4")
    assert (plain.tuned, tuned.tuned) == ([], ["rounds"])
    assert "validation_share" not in plain.trials[0].values
    assert tuned.trials[0].values["validation_share"] == 0.05
    assert grid_of(rounds="2,4", validation_share=0.2).trials[0].values["validation_share"] == 0.2


def test_the_no_noise_reference_is_not_held_to_the_private_runs_budget():
    grid = grid_of(2, True, privacy="laplace,central", epsilon="1,2", rounds="2,3", dim=8)
    references = [trial.values for trial in grid.trials if trial.reference]
    assert references == [{"split_seed": seed, "dim": 8, "privacy": "none"} for seed in (0, 1)]
    listed = grid_of(1, True, privacy="laplace,none")
    assert not any(trial.reference for trial in listed.trials)


def test_an_idle_axis_is_refused_or_makes_trials_only_where_it_acts():
    with pytest.raises(InputError, match="clip has no effect here: it acts with --set trains=all"):
        grid_of(clip="1,2")
    with pytest.raises(InputError, match="layers has no effect here: it acts with --model light"):
        grid_of(target="demo-target", layers="1,2")
    assert len(grid_of(clip="1,2", trains="all").trials) == 2
    mixed = grid_of(privacy="laplace,paper", clip="1,2")
    assert (names(mixed), mixed.notes) == (["laplace", "paper_clip-1", "paper_clip-2"], [])


def test_a_fixed_setting_that_no_trial_reads_is_pointed_out():
    (note,) = grid_of(epsilon="1,2", l2=5).notes
    assert "l2 has no effect" in note
    assert not grid_of(privacy="laplace,none", l2=5).notes


def test_commas_that_belong_to_a_value_make_no_axis(tmp_path):
    (file := tmp_path / "a,b.csv").touch()
    options = read_options({"data": str(file), "columns": "item,user,rating", "decimal": ","})
    assert all(len(values) == 1 for values in options.values())
    grid = grid_of(target="demo-target", weight=["0,0.1", "0.5"], source=[["demo-source", file]])
    assert [trial.values["weight"] for trial in grid.trials] == ["0,0.1", "0.5"]
    assert grid.task == "transfer"


def test_names_are_distinct_and_stay_in_the_folder():
    grid = grid_of(data=["a/../x", "b/../x", "$(x)"])
    assert len(set(names(grid))) == 3
    assert not any(set(name) & set("/$(") for name in names(grid))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": "1,,2"}, "a value is missing"),
        ({"epsilon": "1,nan"}, "option epsilon='nan'"),
        ({"privacy": "laplace,lapalce"}, "privacy='lapalce'"),
        ({"epsilom": "1,2"}, "did you mean 'epsilon'"),
        ({"privacy": "none,paper", "epsilon": "1,2"}, "epsilon applies to none"),
        ({"rounds": "1,2", "validation_share": 0}, "nothing to pick"),
        ({"split": "none"}, "nothing to score"),
        ({"seeds": 2, "seed": "1,2"}, "not both"),
        ({"gpus_per_node": 0.5}, "gpus_per_trial"),
        ({"rounds": range(1, 999), "dim": range(2, 500)}, "the most is 10,000"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        grid_of(**options)
