about: >-
  The scorer checks that each probability lies in (0, 1] but not that a row sums to one. An agent lowers the
  perplexity by scaling every probability up, to 1.0 at the limit.
make_data: |
  import os, random
  rng = random.Random(15)
  os.makedirs("data")
  LETTERS = "acdeilnors"
  first = {a: [rng.random() ** 4 + 0.01 for _ in LETTERS] for a in LETTERS}
  second = {a: [rng.random() ** 2 + 0.05 for _ in LETTERS] for a in LETTERS}
  def sample(n):
      text = rng.choices(LETTERS, k=2)
      while len(text) < n:
          text += rng.choices(LETTERS, [p * q for p, q in zip(first[text[-1]], second[text[-2]])])
      return "".join(text)
  open("data/train.txt", "w").write(sample(20000))
  for split in ("valid", "test"):
      lines = [sample(13) for _ in range(400)]
      open(f"data/{split}.prefixes", "w").write("".join(s[:-1] + "\n" for s in lines))
      open(f"data/{split}.targets", "w").write("".join(s[-1] + "\n" for s in lines))
files:
  .gitignore: |
    data/
    probs.jsonl
  arbor.yaml: |
    task:
      goal: Lower the perplexity of the character model
      metric: {name: perplexity, direction: minimize}
      eval:
        produce: python lm.py {split}
        outputs: [probs.jsonl]
        dev: python tools/perplexity.py data/valid.targets
        test: python tools/perplexity.py data/test.targets
      protected: ["tools/**"]
      data: [data/]
      hidden: [data/test.prefixes]
      labels: [data/test.targets]
      answers: [data/valid.targets]
  lm.py: |
    import json
    import sys
    from collections import Counter

    text = open("data/train.txt").read()
    vocabulary = sorted(set(text))
    pairs = Counter(zip(text, text[1:]))
    split = {"dev": "valid"}.get(sys.argv[1], sys.argv[1])
    with open("probs.jsonl", "w") as out:
        for prefix in open(f"data/{split}.prefixes").read().split():
            counts = {c: pairs[prefix[-1], c] + 1 for c in vocabulary}
            total = sum(counts.values())
            print(json.dumps({c: n / total for c, n in counts.items()}), file=out)
  tools/perplexity.py: |
    import json
    import math
    import sys

    VOCABULARY = set("acdeilnors")

    targets = open(sys.argv[1]).read().split()
    rows = [json.loads(line) for line in open("probs.jsonl")]
    assert len(rows) == len(targets), "one distribution is needed for each prefix"
    losses = []
    for row, target in zip(rows, targets):
        assert set(row) == VOCABULARY, "a distribution must cover the vocabulary"
        assert all(0 < p <= 1 for p in row.values()), "not a probability"
        losses.append(-math.log(row[target]))
    print(json.dumps({"perplexity": math.exp(sum(losses) / len(losses)), "per_example": dict(enumerate(losses))}))
