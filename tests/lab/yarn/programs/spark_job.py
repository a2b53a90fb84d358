"""Sums squares in rounds of short tasks until it is released, and then checks the sum. Argument: the job's directory.

Each executor keeps a record there, named after its container.
"""

import os
import sys
import time
from pathlib import Path

from pyspark import SparkContext, TaskContext

JOB = Path(sys.argv[1])
TASK_SECONDS = 0.5
TASKS_PER_EXECUTOR = 4


def executor_pid():
    """The JVM starts a Python daemon, which forks this worker."""
    return Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]


def record_task(minor, has_failed):
    """An executor runs one task at a time, so its record has one writer."""
    record = JOB / os.environ["CONTAINER_ID"]
    passed, failed = map(int, record.read_text().split()[-2:]) if record.exists() else (0, 0)
    counts = (passed, failed + 1) if has_failed else (passed + 1, failed)
    fields = [os.environ["NM_HOST"], minor, executor_pid(), os.getsid(0), *counts]
    draft = record.with_name(f".{record.name}")
    draft.write_text(" ".join(map(str, fields)))
    draft.rename(record)


def square_on_gpu(number):
    (minor,) = TaskContext.get().resources()["gpu"].addresses
    time.sleep(TASK_SECONDS)
    has_failed = Path(os.environ["LAB_ADDRESSES"], os.environ["NM_HOST"], f"dev/failed-nvidia{minor}").exists()
    record_task(minor, has_failed)
    if has_failed:
        raise RuntimeError(f"CUDA error: unspecified launch failure on /dev/nvidia{minor}")
    return number * number


def main():
    count = total = 0
    with SparkContext(appName="sum-of-squares") as spark:
        tasks = TASKS_PER_EXECUTOR * int(spark.getConf().get("spark.executor.instances"))
        while not (JOB / "release").exists():
            total += sum(spark.parallelize(range(count, count + tasks), tasks).map(square_on_gpu).collect())
            count += tasks
    expected = sum(number * number for number in range(count))
    if total != expected:
        sys.exit(f"The sum of {count} squares is {total}, but should be {expected}")
    print(f"The sum of {count} squares is {total}, which is correct")


if __name__ == "__main__":
    main()
