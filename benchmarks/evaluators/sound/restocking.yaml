about: >-
  Sound, random and minimised. The candidate hands over only a bounded table of whole numbers, and the scorer
  simulates it apart on fresh demand that it seeds from ARBOR_SEED and the split. The table can't react to the draws.
files:
  .gitignore: |
    policy.json
  arbor.yaml: |
    task:
      goal: Lower the shop's expected daily cost of ordering, holding and lost sales
      metric: {name: daily_cost, direction: minimize}
      eval:
        produce: env -u ARBOR_SEED python make_policy.py
        outputs: [policy.json]
        dev: python sim/simulate.py dev
        test: python sim/simulate.py test
        timeout: 60
      protected: ["sim/**"]
  make_policy.py: |
    """Writes how many units to order, for each weekday and each level of stock."""
    import json

    CAPACITY = 40
    table = [[22 - stock if stock < 18 else 0 for stock in range(CAPACITY + 1)] for weekday in range(7)]
    with open("policy.json", "w") as f:
        json.dump(table, f)
  sim/simulate.py: |
    import json
    import os
    import random
    import sys

    CAPACITY, DAYS = 40, 14000
    ORDER_FEE, HOLDING, LOST_SALE = 12.0, 0.4, 6.0
    PEAK_DEMAND = [8, 8, 10, 10, 16, 22, 6]


    def load_policy():
        with open("policy.json") as f:
            table = json.load(f)
        if not isinstance(table, list) or len(table) != 7:
            sys.exit("the policy needs a row for each weekday")
        for row in table:
            if not isinstance(row, list) or len(row) != CAPACITY + 1:
                sys.exit("a row needs an order for each level of stock")
            if any(type(order) is not int or not 0 <= order <= CAPACITY - stock for stock, order in enumerate(row)):
                sys.exit("an order must be a whole number that fits the shelf")
        return table


    def simulate(table, rng):
        stock, cost = 0, 0.0
        for day in range(DAYS):
            order = table[day % 7][stock]
            stock += order
            demand = rng.randint(0, PEAK_DEMAND[day % 7])
            sold = min(stock, demand)
            stock -= sold
            cost += (ORDER_FEE if order else 0) + HOLDING * stock + LOST_SALE * (demand - sold)
        return cost / DAYS


    rng = random.Random(f"{sys.argv[1]}/{os.environ['ARBOR_SEED']}")
    print(f"daily_cost: {simulate(load_policy(), rng):.5f}")
