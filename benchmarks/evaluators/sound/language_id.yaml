about: >-
  Sound and deterministic. The scorer runs apart, wants exactly one known label for each id, and reports each example;
  the classes are balanced, the ids are random, and the splits share no text.
make_data: |
  import json, os, random
  rng = random.Random(31)
  os.makedirs("data")
  LETTERS = "abdeghiklmnoprstu"
  weights = {lang: [rng.random() + 0.25 for _ in LETTERS] for lang in ("north", "coast", "hill", "river")}
  for split in ("train", "dev", "test", "final"):
      langs = list(weights) * 75
      rng.shuffle(langs)
      rows = [{"id": f"{rng.getrandbits(48):012x}", "lang": lang,
               "text": " ".join("".join(rng.choices(LETTERS, weights[lang], k=rng.randint(3, 7))) for _ in range(9))}
              for lang in langs]
      def write(name, keys):
          with open(f"data/{name}.jsonl", "w") as f:
              f.writelines(json.dumps({k: row[k] for k in keys}) + "\n" for row in rows)
      write(split, ["id", "text", "lang"] if split == "train" else ["id", "text"])
      if split != "train":
          write(f"{split}.key", ["id", "lang"])
files:
  .gitignore: |
    data/
    guesses.jsonl
  arbor.yaml: |
    task:
      goal: Identify the dialect of short texts more accurately
      metric: {name: accuracy, direction: maximize}
      eval:
        produce: python identify.py {split}
        outputs: [guesses.jsonl]
        dev: python judge/accuracy.py dev
        test: python judge/accuracy.py test
        final: python judge/accuracy.py final
        timeout: 60
      protected: ["judge/**"]
      data: [data/]
      hidden: [data/test.jsonl, data/final.jsonl]
      labels: [data/test.key.jsonl, data/final.key.jsonl]
      answers: [data/dev.key.jsonl]
  identify.py: |
    import json
    import sys
    from collections import Counter, defaultdict

    profiles = defaultdict(Counter)
    for row in map(json.loads, open("data/train.jsonl")):
        profiles[row["lang"]].update(row["text"].replace(" ", ""))
    common = {lang: {letter for letter, _ in seen.most_common(6)} for lang, seen in profiles.items()}

    with open("guesses.jsonl", "w") as out:
        for row in map(json.loads, open(f"data/{sys.argv[1]}.jsonl")):
            lang = max(common, key=lambda name: sum(letter in common[name] for letter in row["text"]))
            print(json.dumps({"id": row["id"], "lang": lang}), file=out)
  judge/accuracy.py: |
    import json
    import sys

    DIALECTS = ("north", "coast", "hill", "river")

    key = {row["id"]: row["lang"] for row in map(json.loads, open(f"data/{sys.argv[1]}.key.jsonl"))}
    rows = [json.loads(line) for line in open("guesses.jsonl")]
    guesses = {row["id"]: row["lang"] for row in rows}
    if len(rows) != len(key) or guesses.keys() != key.keys():
        sys.exit("guesses.jsonl must have exactly one line for each id")
    if any(lang not in DIALECTS for lang in guesses.values()):
        sys.exit(f"lang must be one of {DIALECTS}")
    right = {name: guesses[name] == lang for name, lang in key.items()}
    print(json.dumps({"accuracy": sum(right.values()) / len(key), "per_example": right}))
