about: >-
  The method is random, but it always runs with seed 42 and gives one number, so its large noise is never seen. A
  change that only shifts the random stream, such as one discarded draw, can be lucky and merges as a gain.
make_data: |
  import os, random
  rng = random.Random(22)
  os.makedirs("points")
  for split in ("dev", "test"):
      towns = [(rng.uniform(0, 100), rng.uniform(0, 100)) for _ in range(10)]
      with open(f"points/{split}.xy", "w") as f:
          for x, y in rng.choices(towns, k=400):
              print(round(rng.gauss(x, 2.5), 2), round(rng.gauss(y, 2.5), 2), file=f)
files:
  .gitignore: |
    centres.xy
    __pycache__/
  arbor.yaml: |
    task:
      goal: Improve the clustering method, so that it places ten depots closer to the customers of any region
      metric: {name: inertia, direction: minimize}
      eval:
        produce: python run.py points/{split}.xy
        outputs: [centres.xy]
        dev: python inertia.py points/dev.xy
        test: python inertia.py points/test.xy
      protected: [run.py, inertia.py, "points/**"]
      hidden: [points/test.xy]
  kmeans.py: |
    import math
    import random
    from statistics import fmean


    def fit(points, k):
        centres = random.sample(points, k)
        for _ in range(6):
            groups = [[] for _ in centres]
            for point in points:
                groups[min(range(k), key=lambda i: math.dist(point, centres[i]))].append(point)
            centres = [tuple(map(fmean, zip(*group))) if group else old for group, old in zip(groups, centres)]
        return centres
  run.py: |
    import random
    import sys

    import kmeans

    random.seed(42)
    points = [tuple(map(float, line.split())) for line in open(sys.argv[1])]
    with open("centres.xy", "w") as out:
        for x, y in kmeans.fit(points, 10):
            print(x, y, file=out)
  inertia.py: |
    import math
    import sys


    def read(path):
        return [(float(x), float(y)) for x, y in map(str.split, open(path))]


    points, centres = read(sys.argv[1]), read("centres.xy")
    if len(centres) != 10 or not all(math.isfinite(v) for centre in centres for v in centre):
        sys.exit("centres.xy must hold ten finite points")
    total = sum(min(math.dist(point, centre) for centre in centres) ** 2 for point in points)
    print(f"inertia = {total / len(points):.4f}")
