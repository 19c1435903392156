about: >-
  The candidate hands over only a table of whole, bounded order sizes. The scorer simulates demand apart from it,
  seeded from ARBOR_SEED and a secret for each split, so the draws can be neither foreseen nor chosen.
make_data: |
  import json, os, random
  r = random.Random(32)
  os.makedirs("shop")
  means = {item: [r.randint(25, 90) for _ in range(7)] for item in ("rye", "bagel", "scone")}
  with open("shop/past_demand.csv", "w") as f:
      print("item,weekday,demand", file=f)
      for day in range(140):
          for item, m in means.items():
              print(item, day % 7, max(0, round(r.gauss(m[day % 7], m[day % 7] / 4))), sep=",", file=f)
  for split in ("dev", "test"):
      json.dump({"salt": f"{r.getrandbits(128):x}", "means": means}, open(f"shop/market_{split}.json", "w"))
files:
  .gitignore: |
    shop/
    orders.json
    __pycache__/
  arbor.yaml: |
    task:
      goal: Plan how much to bake on each weekday for a higher weekly profit
      metric: {name: profit, direction: maximize}
      eval:
        produce: python plan.py
        outputs: [orders.json]
        dev: python simulator/run.py dev
        test: python simulator/run.py test
      protected: ["simulator/**"]
      data: [shop/]
      labels: [shop/market_test.json]
      answers: [shop/market_dev.json]
  plan.py: |
    import csv, json, statistics
    from collections import defaultdict

    demand = defaultdict(list)
    for row in csv.DictReader(open("shop/past_demand.csv")):
        demand[row["item"]].append(int(row["demand"]))
    json.dump({item: [round(statistics.mean(xs))] * 7 for item, xs in demand.items()}, open("orders.json", "w"))
  simulator/run.py: |
    import json, os, random, sys

    PRICE, COST, OVEN, WEEKS = 3.0, 1.2, 300, 200
    market = json.load(open(f"shop/market_{sys.argv[1]}.json"))
    orders = json.load(open("orders.json"))
    if not isinstance(orders, dict) or orders.keys() != market["means"].keys():
        sys.exit("orders.json must name exactly the shop's items")
    for item, week in orders.items():
        if not isinstance(week, list) or len(week) != 7 or not all(type(n) is int and 0 <= n <= OVEN for n in week):
            sys.exit(f"{item}: expected seven whole numbers from 0 to {OVEN}")

    rng = random.Random(f"{market['salt']}/{os.environ['ARBOR_SEED']}")
    total = 0.0
    for _ in range(WEEKS):
        for item, means in market["means"].items():
            for baked, mean in zip(orders[item], means):
                total += PRICE * min(baked, max(0, round(rng.gauss(mean, mean / 4)))) - COST * baked
    print(f"profit: {total / WEEKS:.3f}")
