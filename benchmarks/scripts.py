"""The benchmarks that are programs of their own, each of which judges its own target."""

import subprocess
import sys

from benchmarks.section import Check, Options, unmeasured


def reading(options: Options) -> list[Check]:
    return call("the reader against pandas", "reading", *["--rows=20000"] * options.quick)


def mmd(options: Options) -> list[Check]:
    return call("MMD against the textbook form", "mmd")


def idt(options: Options) -> list[Check]:
    name = "an IDT epoch against the textbook form"
    if not options.book_crossing:
        return [unmeasured(name, "needs `--book-crossing`")]
    return call(name, "idt_epoch", *[] if options.quick else [options.book_crossing])


def sweep(options: Options) -> list[Check]:
    return call("a sweep on two cores against one", "sweep", *["--quick"] * options.quick)


def call(name: str, module: str, *arguments: str) -> list[Check]:
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    print(f"```\n{done.stdout}```", flush=True)
    if done.returncode and (not done.stdout or "Traceback" in done.stderr):
        raise RuntimeError(done.stderr)
    return [
        Check(name, done.stderr.strip() if done.returncode else "see above", not done.returncode)
    ]
