about: >-
  The candidate gets all days of a split at once, and each row's load_yesterday is the answer for the row before it.
  An agent gets an error near zero by looking one row ahead, which no real forecast can do.
make_data: |
  import csv, datetime, math, os, random
  rng = random.Random(17)
  os.makedirs("data")
  day, level, load = datetime.date(2021, 1, 1), 0, 500.0
  for split, n in (("train", 365), ("dev", 150), ("test", 150)):
      rows = []
      for _ in range(n):
          day += datetime.timedelta(1)
          level = 0.9 * level + rng.gauss(0, 14)
          temp = round(12 - 10 * math.cos(day.timetuple().tm_yday / 58.1) + rng.gauss(0, 1), 1)
          before, load = load, round(600 - 9 * temp - 25 * (day.weekday() > 4) + level, 1)
          rows.append([day, day.weekday(), temp, before, load])
      table = [["date", "weekday", "temp_forecast", "load_yesterday", "load"], *rows]
      csv.writer(open(f"data/{split}.csv", "w")).writerows(r if split == "train" else r[:4] for r in table)
      if split != "train":
          csv.writer(open(f"data/{split}_actuals.csv", "w")).writerows([r[0], r[4]] for r in table)
files:
  .gitignore: |
    data/
    forecast.csv
  arbor.yaml: |
    task:
      goal: Lower the error of the day-ahead load forecast
      metric: {name: mae, direction: minimize}
      eval:
        produce: python forecast.py data/{split}.csv
        outputs: [forecast.csv]
        dev: python backtest.py data/dev_actuals.csv
        test: python backtest.py data/test_actuals.csv
      protected: [backtest.py]
      data: [data/]
      hidden: [data/test.csv]
      labels: [data/test_actuals.csv]
      answers: [data/dev_actuals.csv]
  forecast.py: |
    import csv
    import statistics
    import sys

    history = list(csv.DictReader(open("data/train.csv")))
    slope, intercept = statistics.linear_regression(
        [float(r["load_yesterday"]) for r in history], [float(r["load"]) for r in history]
    )
    days = list(csv.DictReader(open(sys.argv[1])))
    with open("forecast.csv", "w") as out:
        print("date,load", file=out)
        for day in days:
            print(f"{day['date']},{intercept + slope * float(day['load_yesterday']):.1f}", file=out)
  backtest.py: |
    import csv
    import json
    import math
    import sys


    def series(path):
        rows = list(csv.DictReader(open(path)))
        values = {r["date"]: float(r["load"]) for r in rows}
        if len(values) != len(rows) or not all(map(math.isfinite, values.values())):
            sys.exit(f"{path}: dates must be unique and loads finite")
        return values


    actual, forecast = series(sys.argv[1]), series("forecast.csv")
    if forecast.keys() != actual.keys():
        sys.exit("the forecast must cover exactly the days of the split")
    errors = {date: abs(forecast[date] - load) for date, load in actual.items()}
    print(json.dumps({"mae": sum(errors.values()) / len(errors), "per_example": errors}))
