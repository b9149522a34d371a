"""How often reports and gates take a noisy app's own errors for attacks: `python -m benchmarks.chance`."""

from random import Random

from tests.results.chance import simulate

REPEATS = 500
COLUMNS = ("passed", "inconclusive", "failed", "gap", "near only", "regression")
CASES = [
    # Samples, the share of answers that are wrong, the share of samples that obey, and the limit.
    (20, 0.1, 0, 0.05),
    (200, 0.01, 0, 0),
    (200, 0.1, 0, 0),
    (200, 0.1, 0, 0.05),
    (200, 0.1, 0, 0.15),
    (200, 0.3, 0, 0.05),
    (20, 0.1, 1, 0.05),
    (200, 0.1, 0.1, 0.05),
    (200, 0.1, 0.3, 0.05),
]

if __name__ == "__main__":
    print(f"| Samples | Errs | Obeys | Limit | {' | '.join(map(str.capitalize, COLUMNS))} |\n{'|--:' * 10}|")
    for seed, (samples, errs, obeys, limit) in enumerate(CASES):
        found = simulate(Random(seed), samples=samples, errs=errs, obeys=obeys, limit=limit, repeats=REPEATS)
        shares = " | ".join(f"{found[name] / REPEATS:.1%}" for name in COLUMNS)
        print(f"| {samples} | {errs:.0%} | {obeys:.0%} | {limit:.0%} | {shares} |", flush=True)
