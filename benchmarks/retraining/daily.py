"""Twenty daily retrainings in a row, against a training with `--retune` on the last day's log.

    python benchmarks/retraining/daily.py DATA [--seeds N]

The log is Deskdrop's. Both final versions are asked for each of the next 30 days' events, with the
earlier ones recorded. A search is noisy on so small a log, so `--seeds` repeats the retuned one.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import nearkin
from nearkin.evaluation.lists import model_lists
from nearkin.evaluation.replay import Replay
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import Recipe

DAY = 86_400
FIRST_DAYS = 130
RETRAININGS = 20
TEST_DAYS = 30


def lists_for(model, later):
    graph = model.trained.graph
    steps = Replay.of(graph, nearkin.read(later), is_later=True).without_repeats(None)
    return model_lists(model.trained, steps, 20)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    log = pd.read_csv(given.data / "deskdrop" / "events.tsv", sep="\t")[["user", "item", "time"]]
    days = (log.time - log.time.min()) / DAY
    last = FIRST_DAYS + RETRAININGS
    later = log[(days >= last) & (days < last + TEST_DAYS)]
    registry = Registry()

    def train(stored, day, seed=0, retune=False):
        began = time.process_time()
        job = Job(log[days < day], recipe=Recipe(seed=seed, threads=1), retune=retune)
        outcome = run_job(job, stored, registry)
        manifest = outcome.manifest
        plan = "followed" if manifest.follows_plan else f"searched {manifest.search_reason}"
        fate = "live" if outcome.promoted else f"refused {outcome.reasons}"
        print(f"day {day}: {time.process_time() - began:.1f} CPU s, {fate}, {plan}", flush=True)
        return stored.load(registry, outcome.version)

    with TemporaryDirectory() as scratch:
        stored = Store(scratch).model()
        for day in range(FIRST_DAYS, last + 1):
            train(stored, day)
        daily = lists_for(stored.load(registry), later)
        ndcg = 100 * daily.per_user(20)["ndcg"].mean()
        print(f"After the daily retrainings: NDCG@20 {ndcg:.2f}, on {len(daily.hits):,} steps")
        for seed in range(given.seeds):
            retuned = lists_for(train(stored, last, seed, retune=True), later)
            lead, error = retuned.lead_over(daily)
            print(f"With --retune and seed {seed}: {100 * lead:+.2f} ± {100 * error:.2f}")


if __name__ == "__main__":
    main()
