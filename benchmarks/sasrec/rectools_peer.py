"""RecTools' SASRec on one thread. It prints a line of JSON every few epochs until its time is up.

    python benchmarks/sasrec/rectools_peer.py FOLDER CPU_SECONDS [KEY=VALUE]...

The CPU-seconds leave out the scoring of the test.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import pytorch_lightning as lightning
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

K, EPOCHS = 10, 4


def trainer():
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", enable_model_summary=False, **quiet)


def main(folder, seconds, *settings):
    names = {"user": "user_id", "item": "item_id", "time": "datetime"}
    train, test = (
        pd.read_csv(f"{folder}/{part}.tsv", sep="\t").rename(columns=names)
        for part in ("train", "test")
    )
    dataset = Dataset.construct(train.assign(weight=1))
    torch.set_num_threads(1)
    lightning.seed_everything(0)
    options = {key: json.loads(value) for key, value in (s.split("=") for s in settings)}
    model = SASRecModel(loss="sampled_softmax", get_trainer_func=trainer, **options)
    epoch, cpu, scoring = 0, 0.0, 0.0
    while cpu < float(seconds):
        model.fit_partial(dataset, EPOCHS, EPOCHS)
        epoch, cpu = epoch + EPOCHS, time.process_time() - scoring
        lists = model.recommend(test.user_id, dataset, K, filter_viewed=True)
        ranks = lists.merge(test)["rank"]
        hits, gains = 100 * len(ranks) / len(test), 100 / np.log2(ranks + 1) / len(test)
        print(json.dumps([epoch, hits, gains.sum(), cpu]), flush=True)
        scoring = time.process_time() - cpu


if __name__ == "__main__":
    main(*sys.argv[1:])
