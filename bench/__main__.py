"""python -m bench [NAME...] prints the figures as Markdown tables."""

import sys
from importlib import import_module

from runner.base.interpreter import tune_interpreter

# Memory comes first, while this process is still small.
REFERENCES = {
    "memory": "the limit, or the smaller run",
    "startup": "`docker run --rm IMAGE true`",
    "first_request": "a bare `claude -p`",
    "environments": "no environment, or the limit",
    "checks": "a warm setup and the bare command",
    "proxy": "tinyproxy",
    "indexes": "a tunnel",
    "gateway": "what tinyproxy adds",
    "checkouts": "git, or a tenth of the files",
    "growth": "a tenth of the data",
    "receipts": "the limit, or a tenth of the tasks",
    "syncing": "the limit",
    "triggers": "`covey run`",
    "forge": "the limit",
    "pages": "a tenth of the data",
    "months": "the limit, or a tenth of the tasks",
    "cluster": "a pod without us, or the limit",
}


def _figure(value: float, name: str) -> str:
    if name == "forge" and isinstance(value, int):
        return f"{value:,}"
    if name == "memory" or isinstance(value, int):
        return f"{value / 1e6:.1f} MB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def main(names: list[str]) -> None:
    if unknown := set(names) - set(REFERENCES):
        raise SystemExit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(REFERENCES)}.")
    tune_interpreter()  # Some figures are of this process, which stands for `covey`.
    for name in names or [name for name in REFERENCES if name != "cluster"]:
        print(f"\n| {name} | ours | {REFERENCES[name]} | ratio | target |\n|---|---|---|---|---|", flush=True)
        for work, ours, reference, target in import_module(f"bench.{name}").measure():
            if reference is None:
                print(f"| {work} | {_figure(ours, name)} | | | |")
                continue
            ratio = ours / reference
            verdict = f"≤ {target:.2g}" + ("" if ratio <= target else ", **missed**")
            print(
                f"| {work} | {_figure(ours, name)} | {_figure(reference, name)} | {ratio:.2f} | {verdict} |"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
