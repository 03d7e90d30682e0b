"""The programs of phases.sh, which run in a step on the simulated GPU nvidia0."""

import statistics
import subprocess
import sys
import time

import stepwatt


def draw(watts):
    subprocess.run(["gpusim", "set", "nvidia0", f"watts={watts}"], check=True)


def accuracy(lengths):
    """Prints the two Unix times of each phase. Its load starts just after its mark, and stops just before its end."""
    loads = (680, 400, 550, 250, 140)
    for i, seconds in enumerate(lengths):
        with stepwatt.phase(str(i)):
            began = time.time()
            draw(loads[i % len(loads)])
            time.sleep(seconds)
            draw(140)
            print(began, time.time())
        time.sleep(0.7 * (i % 2))


def cost(pause, count):
    """Prints the median and the 99th percentile of a mark, in ms."""
    times = []
    for _ in range(count):
        began = time.perf_counter()
        with stepwatt.phase("cost", samples=1):
            entered = time.perf_counter()
            time.sleep(pause)
            leaving = time.perf_counter()
        times += [entered - began, time.perf_counter() - leaving]
    print(1000 * statistics.median(times), 1000 * statistics.quantiles(times, n=100)[98])


def loop(seconds, marks):
    """Goes round 5,000 times a second, with two marks each time or none, and prints how often it did."""
    began = time.monotonic()
    laps = 0
    while time.monotonic() < began + seconds:
        for _ in range(50):
            if marks:
                with stepwatt.phase("batch", samples=1):
                    pass
        laps += 50
        time.sleep(max(0, began + laps / 5000 - time.monotonic()))
    print(laps)


program, *numbers = sys.argv[1:]
if program == "accuracy":
    accuracy([float(number) for number in numbers])
elif program == "cost":
    cost(float(numbers[0]), int(numbers[1]))
else:
    loop(float(numbers[0]), program == "flood")
