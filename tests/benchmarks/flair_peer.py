"""Flair's own trainer on a clock: flair_peer.py TRAIN VALID FOLDER SECONDS HIDDEN. Runs in Flair's environment.

Prints a JSON list of [seconds, bits a byte]. Start-up and scoring are off the clock. Flair lowers
its rate only after ten splits without a gain, which a short run never sees, so it is lowered for
it: to a quarter at 70% of the time and a sixteenth at 90%.
"""

import json
import logging
import math
import shutil
import sys
import time
from pathlib import Path

import torch
from flair.data import Dictionary
from flair.models import LanguageModel
from flair.trainers.language_model_trainer import LanguageModelTrainer, TextCorpus

train, valid, folder = map(Path, sys.argv[1:4])
budget, hidden = float(sys.argv[4]), int(sys.argv[5])
logging.getLogger("flair").setLevel(logging.ERROR)
torch.manual_seed(0)

(folder / "train").mkdir(parents=True, exist_ok=True)
shutil.copy(train, folder / "train/split")
for name in ("valid.txt", "test.txt"):
    shutil.copy(valid, folder / name)
text, dictionary = train.read_text("utf-8"), Dictionary()
for character in sorted(set(text)):
    if text.count(character) >= 100:  # the rest are <unk>, which Flair gets to predict without spelling it
        dictionary.add_item(character)
corpus = TextCorpus(folder, dictionary, forward=True, random_case_flip=False)
model, curve = LanguageModel(dictionary, True, hidden_size=hidden, nlayers=1, dropout=0.0), []


class Clocked(torch.optim.SGD):
    used, since = 0.0, None

    def step(self):
        super().step()
        self.used += time.monotonic() - (self.since or time.monotonic())
        share = self.used / budget
        self.param_groups[0]["lr"] = 20 if share < 0.7 else 5 if share < 0.9 else 1.25
        if int(share * 10) > len(curve):
            loss = trainer.evaluate(trainer._batchify(corpus.valid, 16), 16, 250)
            curve.append([self.used, loss * len(corpus.valid) / valid.stat().st_size / math.log(2)])
            model.train()
        if share >= 1:
            print(json.dumps(curve))
            sys.exit()
        self.since = time.monotonic()


trainer = LanguageModelTrainer(model, corpus, optimizer=Clocked)
trainer.train(folder / "out", sequence_length=50, mini_batch_size=32, num_workers=0)
