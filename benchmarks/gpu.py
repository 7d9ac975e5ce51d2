"""The cohort's step, MMD and LightGCN on CUDA, on synthetic data. It needs no Flower or Ray."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from threading import Barrier

import numpy as np
import torch

from benchmarks.section import Check, Options, header, row, unmeasured
from client.cohort import Cohort
from common.algorithms.local_data import NodeData
from common.algorithms.planning import make_plan
from common.config.model import ModelSettings
from common.config.train import TrainConfig
from common.data.demo import demo_dataset
from common.data.features import FeatureEncoder
from common.data.histories import Histories, Scale
from common.models.layout import Layout
from common.models.lightgcn import Graph, LightGCN
from common.models.registry import build_model
from common.requests import Request
from common.transfer.mmd import mmd

USERS, ITEMS, RATINGS_PER_USER = 6040, 3706, 165
"""The shape of MovieLens 1M."""
Work = Callable[[], object]
Prepare = Callable[[str], Work]


def run(options: Options, device: str = "cuda") -> list[Check]:
    if device == "cuda" and not torch.cuda.is_available():
        print("Unmeasured: torch finds no GPU.", flush=True)
        return [unmeasured("the GPU", "torch finds none")]
    name = torch.cuda.get_device_name() if device == "cuda" else device
    header("work a second", "one CPU thread", *(f"{name}, {n} at once" for n in (1, 2, 4)))
    seconds = 0.1 if options.quick else 2.0
    jobs: dict[str, tuple[Prepare, int]] = {
        f"client updates, cohort of {size:,}": (partial(cohort_step, size), size)
        for size in (128, 4096)
    }
    jobs |= {"MMD values and gradients": (mmd_step, 1), "LightGCN steps": (lightgcn_step, 1)}
    prepares, counts = zip(*jobs.values(), strict=True)
    ways = [("cpu", 1), (device, 1), (device, 2), (device, 4)]
    rates = np.array([together(prepares, *way, seconds) for way in ways]) * counts
    for label, own in zip(jobs, rates.T, strict=True):
        row(label, *(f"{rate:,.0f}" for rate in own))
    return []


def together(prepares: tuple[Prepare, ...], device: str, count: int, seconds: float) -> list[float]:
    """For each kind of work, the summed calls a second of `count` processes that start at once."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(count, spawn) as pool:
        start = manager.Barrier(count, timeout=300)
        jobs = [pool.submit(rates, prepares, device, start, seconds) for _ in range(count)]
        return [sum(each) for each in zip(*(job.result() for job in jobs), strict=True)]


def rates(
    prepares: tuple[Prepare, ...], device: str, start: Barrier, seconds: float
) -> list[float]:
    found, finish = [], torch.get_device_module(device).synchronize
    for work in (prepare(device) for prepare in prepares):
        work()
        finish()
        start.wait()
        calls, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            work()
            calls += 1
        finish()
        found.append(calls / (time.perf_counter() - started))
        start.wait()
    return found


def cohort_step(size: int, device: str) -> Work:
    """A node's whole answer under local Laplace noise: copy in, gradients, clip, sum, copy out."""
    dataset = demo_dataset(size, ITEMS, RATINGS_PER_USER)
    ratings, users = dataset.ratings, np.arange(size)
    assert dataset.items
    assert ratings.values is not None
    values = Scale(1, 5).to_model(ratings.values)
    features = FeatureEncoder.fit(dataset.items).encode(dataset.items)
    data = NodeData(Histories.build(users, ratings.users, ratings.items, values), features)
    settings = TrainConfig(trains="all", noise_multiplier=1.0, neighbours="prototypes", cohort=size)
    model = build_model(settings)
    layout = Layout.of(model, features, size)
    plan = make_plan(settings, size, ITEMS, layout.size, public_seed=0)
    shape = ModelSettings(**settings.only(ModelSettings))
    request = Request(plan=plan, model=shape, round=0, clip=plan.clip)
    arrays = {"parameters": layout.initial(model, features, 0), "users": users}
    noise = plan.noise(0, 0)
    return lambda: Cohort(data, request, arrays, device).upload(noise, may_sum_noise=True)


def mmd_step(device: str) -> Work:
    return partial(mmd, *(0.1 * torch.randn(1, rows, 64, device=device) for rows in (1048, 1000)))


def lightgcn_step(device: str) -> Work:
    """Two hops over the whole graph, forward and backward."""
    ratings = demo_dataset(USERS, ITEMS, RATINGS_PER_USER).ratings
    graph = Graph(USERS + ITEMS, ratings.users, ratings.items + USERS)
    model = LightGCN(graph, 64, np.random.default_rng(0), layers=2).to(device)
    return lambda: torch.autograd.grad(model.propagate(model.table).square().sum(), model.table)
