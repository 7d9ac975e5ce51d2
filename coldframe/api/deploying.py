"""`coldframe.deploy`: set a deployment up, run it under Docker, and read a node's ledger."""

import itertools
import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import tomli_w
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from client.ledger import Ledger
from client.owner import Owner
from coldframe.deployment import compose, folders
from coldframe.deployment.operating import profile_of, run_settings
from coldframe.deployment.settings import HOST_PATTERN, OwnerSettings, SetupSettings
from common.config.base import read_config_file
from common.data.reader import read_dataset
from common.deployment import AUTHORITY_FILE, PUBLIC_FILE, Public
from common.errors import InputError, RunError
from common.runs import RunFolder
from common.storage import read_json, write_text
from server.members import Member, read_members, write_members

if TYPE_CHECKING:
    from coldframe.api.runs import Run
    from coldframe.api.transferring import TransferRun

Place = str | Path
_STANDARD_ERROR = 2


def init(folder: Place | None = None, **options: Any) -> Path:
    """Make the keys, a folder for each party and the compose files. Other options are the run's."""
    setup, values = _divided(options)
    path = _folder(folder, setup)
    run_settings(setup.profile, values)
    with folders.creating(path) as draft:
        folders.write_federation(draft, setup)
        _choose_run(draft, values)
    return path


def up(folder: Place | None = None, *, gpu: bool = False, **options: Any) -> "Run | TransferRun":
    """Set the folder up if it is new, start its containers, run once, and stop them."""
    from coldframe.api.runs import load

    setup, values = _divided(options)
    path = _folder(folder, setup)
    if not (path / compose.FILE).exists():
        init(path, **options)
    elif stray := setup.model_fields_set - {"profile"}:
        raise InputError(f"option {min(stray)}: {path} is already set up, so leave it out")
    elif "profile" in setup.model_fields_set and setup.profile != profile_of(path / "operator"):
        raise InputError(f"option profile={setup.profile}: {path} has the other profile")
    else:
        _choose_run(path, values)
    if not shutil.which("docker"):
        raise RunError(f"{path} is set up, but docker is not installed")
    _run_containers(path, gpu)
    return load(path / "runs" / read_config_file(path / "operator" / "run.toml")["out"])


def join(folder: Place, *, public: Place, superlink: str, name: str, **options: Any) -> Path:
    """Make a node on its owner's host. Returns its card, for the operator to `admit`."""
    settings, path = OwnerSettings.build(options), Path(folder).expanduser()
    if not re.fullmatch(rf"{HOST_PATTERN}:\d{{1,5}}", superlink):
        raise InputError(f"--superlink {superlink}: expected HOST:PORT")
    if not ((given := Path(public).expanduser()) / AUTHORITY_FILE).exists():
        raise InputError(f"--public {public}: expected the operator's folder public/")
    if "data" not in settings.model_fields_set:
        raise InputError("option data is required")
    dataset, roster = read_dataset(settings.data, settings), np.zeros(0, dtype=object)
    if (given / PUBLIC_FILE).exists():
        roster = folders.checked_roster(dataset, Public.load(given), settings)
    with folders.creating(path) as draft:
        folders.write_node(draft, given, settings, dataset, roster, name)
        folders.write_compose(draft, {"node": folders.this_host().node(".", superlink)})
    return path / folders.CARD_FILE


def admit(folder: Place, card: Place) -> str:
    """Register a node from its card, and return its name. It counts from the SuperLink's start."""
    path = Path(folder).expanduser()
    member = Member.build(read_json(Path(card).expanduser()).get("member", {}))
    try:
        load_pem_public_key(member.public_key.encode())
    except ValueError:
        raise InputError(f"{card} has no readable public key") from None
    members = read_members(path / "operator")
    if any(member.name == one.name or member.public_key == one.public_key for one in members):
        raise InputError(f"{path} already has a node with the name or the key of {member.name}")
    if (profile_of(path / "operator") == "idt") != (member.users == 0):
        raise InputError(f"{card} is for a deployment of the other profile")
    for part in ("link", "operator"):
        write_members(path / part, [*members, member])
    return member.name


def ledger(node: Place) -> pd.DataFrame:
    """Columns user, uploads, epsilon_spent, epsilon_left, delta_spent and unprotected_uploads."""
    owner = Owner(Path(node).expanduser())
    book = Ledger.load(owner.ledger)
    epsilons, deltas = book.spent()
    unprotected = np.array([charge.epsilon is None for charge in book.charges], dtype=bool)
    columns = {
        "uploads": book.uploads.sum(axis=0),
        "epsilon_spent": epsilons,
        "delta_spent": deltas,
        "unprotected_uploads": book.uploads[unprotected].sum(axis=0),
    }
    users = dict.fromkeys([*(["every user"] if owner.is_source else owner.roster), *book.users])
    frame = pd.DataFrame(columns, index=book.users).reindex([*users], fill_value=0)
    frame.insert(2, "epsilon_left", (owner.policy().epsilon - frame["epsilon_spent"]).clip(lower=0))
    return frame.rename_axis("user").reset_index()


def _divided(options: Mapping[str, Any]) -> tuple[SetupSettings, dict[str, Any]]:
    given = {key.replace("-", "_"): value for key, value in options.items() if value is not None}
    if isinstance(given.get("source"), list | tuple):
        given["source"] = json.dumps([*map(str, given["source"])])
    setup = {key: given.pop(key) for key in SetupSettings.model_fields if key in given}
    if {"target", "source"} & setup.keys():
        setup.setdefault("profile", "idt")
    return SetupSettings.build(setup), given


def _folder(folder: Place | None, setup: SetupSettings) -> Path:
    return Path(folder or f"deployment/{setup.profile}").expanduser().absolute()


def _choose_run(folder: Path, values: Mapping[str, Any]) -> None:
    """The operator's container always resumes, so a new run needs a name not yet used."""
    file, runs = folder / "operator" / "run.toml", folder / "runs"
    chosen = run_settings(profile_of(folder / "operator"), values).given()
    if chosen.pop("resume", False):
        name = chosen.get("out") or (read_config_file(file)["out"] if file.exists() else "")
        if not RunFolder(runs / name).begun and not (runs / f".{name}.sources").exists():
            raise InputError(f"--resume: {runs} has no run {name} to continue")
        stored = read_config_file(file)
        chosen = (stored if stored["out"] == name else {}) | chosen | {"out": name}
    else:
        names = (f"run-{number}" for number in itertools.count(1))
        name = chosen.setdefault("out", next(n for n in names if not (runs / n).exists()))
        if not re.fullmatch(r"\w[\w.-]*", name) or (runs / name).exists():
            raise InputError(f"option out={name!r}: expected a new name for a folder in {runs}")
    write_text(file, tomli_w.dumps(chosen), shared=True)


def _run_containers(folder: Path, gpu: bool) -> None:
    profile = profile_of(folder / "operator")
    files = [compose.FILE, compose.GPU_FILE] if gpu else [compose.FILE]
    base = ["docker", "compose", *(f"--file={folder / f}" for f in files), f"--profile={profile}"]
    operator = compose.OPERATORS[profile]
    others = yaml.safe_load((folder / compose.FILE).read_bytes())["services"].keys() - {operator}
    try:
        if subprocess.call([*base, "up", "--detach", *sorted(others)], stdout=_STANDARD_ERROR):
            raise RunError("`docker compose up` failed, for the reason above")
        # The caller prints the result, with its path on this host.
        run = [*base, "run", "--rm", "--no-deps", "-T", operator]
        if code := subprocess.call(run, stdout=subprocess.DEVNULL):
            raise (InputError if code == 2 else RunError)("the run failed, for the reason above")
    finally:
        subprocess.call([*base, "down"], stdout=_STANDARD_ERROR)


deploy = SimpleNamespace(init=init, up=up, join=join, admit=admit)
