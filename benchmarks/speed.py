"""Run the kernels' benchmarks, and write their table and plot for docs/performance.md.

Usage: python -m benchmarks.speed DATA [NAME...] [--figures FOLDER]
       python -m benchmarks.speed --only-write

Each benchmark's figures are kept in a file of their own, so parts can be run on different days
and machines. A benchmark that fails leaves its earlier figures as they were.
"""

import argparse
import importlib
import json
import multiprocessing
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from benchmarks import speed_page
from benchmarks.kernel_figures import Figure, report

FIGURES = Path(__file__).parent / "figures"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


@dataclass(frozen=True)
class Benchmark:
    module: str
    """In this package. It has `figures(data: Path) -> Iterator[Figure]`."""
    needs_gpu: bool = True


BENCHMARKS = {
    "mlp": Benchmark("mlp_gpu"),
    "mlp-private": Benchmark("mlp_private"),
    "cnn": Benchmark("cnn"),
    "grouped": Benchmark("grouped"),
    "vote": Benchmark("vote"),
    "conv-glu": Benchmark("conv_glu"),
    "gram": Benchmark("gram"),
    "mlp-cpu": Benchmark("mlp_cpu", needs_gpu=False),
    "request": Benchmark("request"),
}
"""In the order of the table."""


def measure(module: str, data: Path) -> list[Figure]:
    return list(importlib.import_module(f"benchmarks.{module}").figures(data))


def run(name: str, data: Path, folder: Path) -> None:
    # Benchmarks change settings of the whole process, such as TF32 and the thread count.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        figures = process.submit(measure, BENCHMARKS[name].module, data).result()
    report(figures, None)
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps([asdict(figure) for figure in figures], indent=2)
    (folder / f"{name}.json").write_text(text + "\n")


def run_all(names: list[str], data: Path, folder: Path) -> list[str]:
    """The names of those that failed."""
    failed = []
    for name in names:
        if BENCHMARKS[name].needs_gpu and not torch.cuda.is_available():
            print(f"{name}: skipped, since PyTorch finds no CUDA GPU")
            continue
        print(f"\n{name}", flush=True)
        try:
            run(name, data, folder)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    return failed


def kept(folder: Path) -> list[Figure]:
    files = [file for name in BENCHMARKS if (file := folder / f"{name}.json").exists()]
    return [Figure(**fields) for file in files for fields in json.loads(file.read_text())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of public datasets")
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(BENCHMARKS)}")
    parser.add_argument("--figures", type=Path, default=FIGURES, help="where figures are kept")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to write the table in")
    parser.add_argument("--only-write", action="store_true", help="run nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"There is no {', '.join(sorted(unknown))}. Use {', '.join(BENCHMARKS)}.")

    failed = []
    if not arguments.only_write:
        if not (arguments.data and arguments.data.is_dir()):
            parser.error("Give the folder of public datasets first, or --only-write.")
        failed = run_all(arguments.names or list(BENCHMARKS), arguments.data, arguments.figures)
    if figures := kept(arguments.figures):
        speed_page.write(figures, arguments.page)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
