"""A node's roster and ratings: held to its card, and read for each user apart from the others."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

import coldframe
from client.owner import Owner, owner_of
from common.errors import InputError, RunError

EDITS = {
    "appended": lambda ids: [*ids, "a-newcomer"],
    "removed": lambda ids: ids[1:],
    "swapped": lambda ids: ["a-newcomer", *ids[1:]],
}


def edit_roster(node, change):
    file = node / "roster.txt"
    file.write_text("\n".join(change(file.read_text().split())))
    owner_of.cache_clear()


@pytest.mark.parametrize("has_digest", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_a_changed_roster_is_refused(wire, cli, docker, edit, has_digest):
    grid, calls = wire(epsilon=1, delta=1e-6, rounds=1), docker()
    node = grid.folder / "node-1"
    if not has_digest:
        (node / "roster.sha256").unlink()
        grid.operate("earlier")
    edit_roster(node, EDITS[edit])
    outcome = cli("deploy", "up", grid.folder)
    assert (outcome.code, "no longer matches" in outcome.err, calls()) == (2, True, [])
    with pytest.raises(InputError, match="no longer matches"):
        Owner(node).check()
    assert "no longer matches" in cli("ledger", node).out
    run = coldframe.load(grid.operate())
    assert (run.summary["client_updates"], run.summary["faults"]) == (
        30,
        {"node-1": {"refused": 1}},
    )


def test_the_operators_copy_of_the_card_counts_when_the_node_has_none(wire):
    grid = wire(nodes=1)
    for name in ("card.json", "roster.sha256"):
        (grid.folder / "node-1" / name).unlink()
    edit_roster(grid.folder / "node-1", EDITS["appended"])
    with pytest.raises(RunError, match="every node refused"):
        grid.operate()


def test_a_roster_saved_another_way_still_matches_and_the_card_holds_no_hash_of_it(make):
    node = make() / "node-1"
    ids = (node / "roster.txt").read_text().split()
    (node / "roster.txt").write_text("\r\n".join([*reversed(ids), ids[0], ""]), "utf-8-sig")
    assert Owner(node).roster.tolist() == ids
    card = (node / "card.json").read_text()
    assert json.loads(card)["member"].keys() == {"name", "public_key", "users"}
    assert hashlib.sha256("\n".join(ids).encode()).hexdigest() not in card


def held(folder):
    """Each user's items and ratings, as the nodes read them."""
    found = {}
    for owner in map(Owner, sorted(folder.glob("node-*"))):
        ratings = owner.ratings
        rows = zip(ratings.users, ratings.item_ids[ratings.items], ratings.values, strict=True)
        for user, item, value in rows:
            found.setdefault(ratings.user_ids[user], set()).add((item, value))
    return found


@pytest.mark.parametrize("change", ["removed", "shortened", "altered"])
def test_one_users_rows_move_nothing_else_in_a_deployment(make, given, tmp_path, change):
    frame = pd.read_csv(given["data"])
    own = frame["user"] == (user := frame["user"].iloc[0])
    changed = {
        "removed": frame[~own],
        "shortened": frame.iloc[1:],
        "altered": frame.assign(rating=np.where(own, 2.25, frame["rating"])),
    }
    changed[change].to_csv(tmp_path / "changed.csv", index=False)
    folders = make("one", held_out=0.3), make("two", held_out=0.3, data=tmp_path / "changed.csv")
    one, two = map(held, folders)
    assert len(one) >= 59
    assert one | {user: None} == two | {user: None}
    for file in ("public/catalogue.safetensors", "node-1/roster.txt", "operator/run.toml"):
        assert len({(folder / file).read_bytes() for folder in folders}) == 1


@pytest.mark.parametrize(
    "row", ["", "z;1;2;3,a;b,0\n" * 9, "z,a,2\n", "z::y::x,a,1\n", "z.0,1.0,1\n"]
)
def test_one_users_rows_do_not_change_how_a_node_reads_the_others(make, row):
    folder = make(nodes=1)
    (folder / "node-1" / "ratings.csv").write_text(f"user,item,rating\n{row}7,01,0\n8,2.0,1.000\n")
    found = held(folder)
    assert (found["7"], found["8"]) == ({("01", 0)}, {("2.0", 1)})


def test_one_users_decimal_comma_does_not_rescale_the_others(make):
    node = make(nodes=1) / "node-1"
    (node / "ratings.csv").write_text('user,item,rating\nz,a,"2,5"\n8,a,1.000\n')
    with pytest.raises(InputError, match="line 2"):
        Owner(node).check()


@pytest.mark.parametrize("text", ["user,item,rating", "\ufeffuser,item,rating\r\n\r\n"])
def test_a_node_whose_last_user_has_no_rows_still_starts(make, text):
    node = make(nodes=1) / "node-1"
    (node / "ratings.csv").write_text(text, encoding="utf-8")
    assert len(Owner(node).histories.users) == 60
