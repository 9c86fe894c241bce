"""Turns a failed run into a short story: the fewest faults that cause it, and their timeline."""

from tests.simulation.run import simulate


def shrink(outcome, run=simulate):
    """Drops faults until the same failure needs each one that is left."""
    while True:
        before = outcome
        for dropped in reversed(before.plan.faults):
            attempt = run(
                outcome.plan.only(each for each in outcome.plan.faults if each != dropped)
            )
            if attempt.failure and attempt.failure.place == outcome.failure.place:
                outcome = attempt
        if outcome is before:
            return outcome


def describe(outcome):
    plan = outcome.plan
    numbers = ",".join(map(str, plan.faults)) or "none"
    return "\n".join(
        [
            f"seed {plan.seed}: {plan.size} nodes; {outcome.operations} operations of "
            + ", ".join(outcome.workloads),
            *(f"  fault {number}: {fault}" for number, fault in plan.faults.items()),
            f"  FAILED: {outcome.failure.summary}" if outcome.failure else "  passed",
            f"  to repeat: python -m tests.simulation --seed {plan.seed} --only {numbers}",
        ]
    )


def write_timeline(outcome, folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"seed-{outcome.plan.seed}.txt"
    ending = outcome.failure.traceback if outcome.failure else ""
    path.write_text("\n".join([describe(outcome), "", *outcome.lines, "", ending]))
    return path
