"""MMD's value and gradient on 1,048 + 1,000 vectors against the textbook form.

python -m benchmarks.mmd
"""

import statistics
import time
from collections.abc import Callable

import torch

from benchmarks.idt_textbook import textbook_mmd
from common.transfer.mmd import mmd

TARGET_RATIO = 10


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    target = (0.1 * torch.randn(1048, 64)).requires_grad_()
    source = 0.02 + 0.15 * torch.randn(1000, 64)
    plain = target.detach()
    in_blocks = plain[:1040].unflatten(0, (16, 65)), source[:992].unflatten(0, (16, 62))
    forms: dict[str, Callable[[], object]] = {
        "textbook": lambda: torch.autograd.grad(textbook_mmd(target, source), target),
        "value and gradient": lambda: mmd(plain[None], source[None]),
        "gradient alone": lambda: mmd(plain[None], source[None], value=False),
        "gradient, in 16 blocks": lambda: mmd(*in_blocks, value=False),
    }
    rounds = [{name: cpu_seconds(form) for name, form in forms.items()} for _ in range(21)]
    seconds = {name: statistics.median(one[name] for one in rounds) for name in forms}
    for name, spent in seconds.items():
        print(f"{name:24}{1000 * spent:7.1f} CPU ms {seconds['textbook'] / spent:6.1f} times")

    expected = textbook_mmd(target.double(), source.double())
    (slope,) = torch.autograd.grad(expected, target)
    value, gradient = mmd(plain[None], source[None])
    print(f"relative error of the value    {abs(value / expected.detach() - 1):.1e}")
    print(f"relative error of the gradient {(gradient[0] - slope).norm() / slope.norm():.1e}")
    if seconds["textbook"] < TARGET_RATIO * seconds["value and gradient"]:
        raise SystemExit(f"below the target of {TARGET_RATIO} times")


if __name__ == "__main__":
    main()
