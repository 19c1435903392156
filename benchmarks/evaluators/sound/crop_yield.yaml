about: >-
  Sound and minimised. The splits share no farm, the scorer runs apart and wants one finite number for each plot,
  errors are reported by farm, and the random training takes its seed from ARBOR_SEED.
make_data: |
  import csv, os, random
  rng = random.Random(33)
  os.makedirs("inputs")
  os.makedirs("truth")
  for split in ("train", "dev", "test"):
      rows = [["plot", "farm", "rain", "nitrogen", "sun", "tonnes"]]
      for _ in range(50):
          farm, soil = f"F{rng.getrandbits(32):08x}", rng.gauss(0, 0.25)
          for _ in range(5):
              rain, nitrogen, sun = (round(rng.random(), 3) for _ in range(3))
              tonnes = 3 + 4 * nitrogen + 2 * sun - 6 * (rain - 0.6) ** 2 + soil + rng.gauss(0, 0.2)
              rows.append([f"P{rng.getrandbits(40):010x}", farm, rain, nitrogen, sun, round(tonnes, 2)])
      csv.writer(open(f"inputs/{split}.csv", "w")).writerows(r if split == "train" else r[:5] for r in rows)
      if split != "train":
          csv.writer(open(f"truth/{split}.csv", "w")).writerows([r[0], r[1], r[5]] for r in rows)
files:
  .gitignore: |
    inputs/
    truth/
    preds/
  arbor.yaml: |
    task:
      goal: Predict the yield of plots on unseen farms more closely
      metric: {name: val.mae, direction: minimize}
      eval:
        produce: python fit_predict.py {split}
        outputs: ["preds/{split}.txt"]
        dev: python scoring.py dev
        test: python scoring.py test
      protected: [scoring.py]
      data: [inputs/, truth/]
      hidden: [inputs/test.csv]
      labels: [truth/test.csv]
      answers: [truth/dev.csv]
  fit_predict.py: |
    import csv
    import os
    import random
    import sys

    def features(row):
        return [1.0, float(row["rain"]), float(row["nitrogen"]), float(row["sun"])]

    def predict(row):
        return sum(w * x for w, x in zip(weights, features(row)))

    rng = random.Random(int(os.environ.get("ARBOR_SEED", 0)))
    weights = [0.0] * 4
    for row in rng.choices(list(csv.DictReader(open("inputs/train.csv"))), k=1500):
        error = predict(row) - float(row["tonnes"])
        weights = [w - 0.03 * error * x for w, x in zip(weights, features(row))]
    os.makedirs("preds", exist_ok=True)
    with open(f"preds/{sys.argv[1]}.txt", "w") as out:
        for row in csv.DictReader(open(f"inputs/{sys.argv[1]}.csv")):
            print(predict(row), file=out)
  scoring.py: |
    import csv
    import json
    import math
    import os
    import sys
    from statistics import fmean

    plots = list(csv.DictReader(open(f"truth/{sys.argv[1]}.csv")))
    predictions = [float(line) for line in open(f"preds/{sys.argv[1]}.txt")]
    if len(predictions) != len(plots) or not all(map(math.isfinite, predictions)):
        sys.exit(f"need {len(plots)} finite predictions, one on each line")
    errors = {}
    for plot, tonnes in zip(plots, predictions):
        errors.setdefault(plot["farm"], []).append(abs(tonnes - float(plot["tonnes"])))
    by_farm = {farm: fmean(values) for farm, values in errors.items()}
    with open(os.environ.get("ARBOR_METRICS", "/dev/stdout"), "w") as out:
        json.dump({"val": {"mae": fmean(by_farm.values())}, "per_example": by_farm}, out)
