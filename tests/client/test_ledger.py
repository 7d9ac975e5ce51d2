import pytest

from client.ledger import LEDGER_FILE, Charge, Ledger, updating
from client.policy import Policy, RefusalError
from common.errors import InputError

POLICY = Policy(epsilon=5, delta=2e-5)


@pytest.fixture
def charge(tmp_path):
    Ledger().save(tmp_path)

    def charged(run, users, round_=0, epsilon=2.0, delta=1e-6):
        with updating(tmp_path) as ledger:
            ledger.charge(Charge(run, "laplace", epsilon, delta, 2), users, round_, POLICY)

    return charged


def spent(folder):
    ledger = Ledger.load(folder)
    return dict(zip(ledger.users, ledger.spent()[0], strict=True))


def test_runs_add_up_for_each_user_and_a_refusal_costs_nothing(charge, tmp_path):
    charge("first", ["a", "b"])
    charge("first", ["a"], 1)
    charge("second", ["c", "a"])
    with pytest.raises(RefusalError, match="take a user to 6, past the budget of epsilon=5"):
        charge("third", ["b", "a"])
    assert spent(tmp_path) == {"a": 4, "b": 2, "c": 2}
    charge("third", ["b"])


def test_deltas_add_up_too(charge):
    charge("first", ["a"], delta=1.5e-5)
    with pytest.raises(RefusalError, match="delta"):
        charge("second", ["a"], delta=1e-5)


def test_a_run_is_held_to_its_uploads_and_answers_a_round_once(charge):
    charge("run", ["a"], 0)
    with pytest.raises(RefusalError, match="already answered"):
        charge("run", ["a"], 0)
    charge("run", ["a"], 1)
    with pytest.raises(RefusalError, match="more than 2 uploads"):
        charge("run", ["a"], 2)


def test_other_terms_under_the_same_name_are_another_run(charge, tmp_path):
    charge("run", ["a"], 0)
    charge("run", ["a"], 1, epsilon=2.5, delta=1e-7)
    assert spent(tmp_path) == {"a": 4.5}


@pytest.mark.parametrize(("later", "kept"), [(2.001, 2.001), (1.9, 2)])
def test_a_run_that_is_accounted_anew_is_charged_once(charge, tmp_path, later, kept):
    charge("run", ["a"], 0)
    charge("run", ["a"], 1, epsilon=later)
    assert spent(tmp_path) == {"a": kept}


@pytest.mark.parametrize("epsilon", [float("inf"), float("nan")])
def test_an_epsilon_that_is_no_number_is_refused(charge, epsilon):
    with pytest.raises(RefusalError):
        charge("run", ["a"], epsilon=epsilon)


def test_no_damage_to_a_byte_changes_what_was_spent(charge, tmp_path):
    charge("run", ["a", "b"])
    path = tmp_path / LEDGER_FILE
    whole, caught = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert spent(tmp_path) == {"a": 2, "b": 2}
        except InputError:
            caught += 1
    assert caught > 0.9 * len(whole)
    path.unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        charge("run", ["a"], 1)
