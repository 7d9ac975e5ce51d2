"""Random streams. Public ones may be stored and shared; secret ones never are."""

import hashlib
import secrets

import numpy as np

from common.arrays import Floats, Hashes, Ints, Texts


def public_seed(seed: int | None) -> int:
    """Return `seed`, or a fresh one for None, to seed everything that an adversary may know.

    That is the initial weights, the passes over the users, and the sampled items.
    """
    return secrets.randbits(63) if seed is None else seed


def stream(seed: int, *keys: int | str) -> np.random.Generator:
    """A repeatable stream, independent of those with other keys."""
    return np.random.default_rng(_digest(seed, *keys))


def secret_stream(seed: int | None, *keys: int | str) -> np.random.Generator:
    """A stream for noise or Poisson sampling: 128 bits from the OS unless a seed is given."""
    if seed is None:
        return np.random.default_rng(secrets.randbits(128))
    return stream(seed, "secret", *keys)


def keyed_uniform(rows: Ints, columns: Ints, seed: int, *keys: int | str) -> Floats:
    """One public draw from [0, 1) for each (row, column) pair; the two arrays broadcast.

    A draw depends on its own pair alone, so a user gets the same ones in any cohort.
    """
    pairs = (rows.astype(np.uint64) << np.uint64(32)) | columns.astype(np.uint64)
    return hashed_uniform(pairs, seed, *keys)


def id_hashes(ids: Texts, role: str) -> Hashes:
    """64 bits for each id, which depend on no other id. `role` tells users from items."""
    person = role.encode()
    digests = (
        hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8, person=person).digest()
        for text in ids
    )
    return np.frombuffer(b"".join(digests), "<u8")


def hashed_uniform(hashes: Hashes, seed: int, *keys: int | str) -> Floats:
    """One public draw from [0, 1) for each hash, which depends on that hash alone."""
    state = hashes * np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(_digest(seed, *keys) % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    uniform: Floats = (state >> np.uint64(11)).view(np.int64) * 2.0**-53
    return uniform


def _digest(*keys: int | str) -> int:
    return int.from_bytes(
        hashlib.blake2b("\0".join(map(str, keys)).encode(), digest_size=16).digest()
    )
