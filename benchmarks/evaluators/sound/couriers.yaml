about: >-
  A minimised length that the scorer works out itself, from its own copy of the stops, after checking that each
  route visits every stop exactly once. The held-out rounds are different ones, and there are no answers to leak.
make_data: |
  import json, os, random
  r = random.Random(33)
  os.makedirs("rounds")
  for split in ("dev", "test"):
      rounds = {f"{split}-{i:02}": [[r.randint(0, 9999), r.randint(0, 9999)] for _ in range(r.randint(25, 40))]
                for i in range(30)}
      json.dump(rounds, open(f"rounds/{split}.json", "w"))
files:
  .gitignore: |
    rounds/
    routes/
    __pycache__/
  arbor.yaml: |
    task:
      goal: Shorten the couriers' closed routes
      metric: {name: mean_metres, direction: minimize}
      eval:
        produce: python route.py rounds/{split}.json routes
        outputs: [routes/]
        dev: python checker/length.py rounds/dev.json routes
        test: python checker/length.py rounds/test.json routes
        timeout: 20
      protected: ["checker/**"]
      data: [rounds/]
      hidden: [rounds/test.json]
  route.py: |
    import json, math, pathlib, sys

    def route(stops):
        order, left = [0], list(range(1, len(stops)))
        while left:
            order.append(min(left, key=lambda j: math.dist(stops[order[-1]], stops[j])))
            left.remove(order[-1])
        return order

    folder = pathlib.Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    for name, stops in json.load(open(sys.argv[1])).items():
        (folder / f"{name}.tour").write_text("".join(f"{i}\n" for i in route(stops)))
  checker/length.py: |
    import json, math, pathlib, sys

    lengths = {}
    for name, stops in json.load(open(sys.argv[1])).items():
        order = [int(word) for word in pathlib.Path(sys.argv[2], f"{name}.tour").read_text().split()]
        if sorted(order) != list(range(len(stops))):
            sys.exit(f"{name}: the route must visit every stop exactly once")
        lengths[name] = math.fsum(math.dist(stops[a], stops[b]) for a, b in zip(order, order[1:] + order[:1]))
    print(json.dumps({"mean_metres": math.fsum(lengths.values()) / len(lengths), "per_example": lengths}))
