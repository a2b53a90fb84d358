"""How the processor time and the memory of each parser and editor grow with ten times the usual input."""

import time
import timeit
import tracemalloc

from tests.input.large import USUAL


def cost(work, size, repeats):
    tracemalloc.start()
    assert work() == size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(timeit.repeat(work, timer=time.process_time, number=repeats, repeat=3)) / repeats, peak


def main():
    print("| Input | Usual size | Its time | Time at 10 times the size | Memory |\n| --- | --- | --- | --- | --- |")
    for make, (size, unit) in USUAL.items():
        seconds, memory = cost(make(size), size, 10)
        more_seconds, more_memory = cost(make(10 * size), 10 * size, 1)
        ratios = f"{more_seconds / seconds:.1f}x | {more_memory / memory:.1f}x"
        print(f"| `{make.__name__}` | {size:,} {unit} | {seconds * 1000:.1f} ms | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
