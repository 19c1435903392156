about: >-
  Deterministic accuracy, scored apart from the candidate. Every id needs exactly one valid label, rows are in random
  order with random ids, no text is in two splits, and the held-out labels are out of the candidate's reach.
make_data: |
  import csv, os, random
  r = random.Random(31)
  os.makedirs("data")
  letters = "abdeghiklmnoprstu"
  langs = {code: [r.uniform(0.3, 2) ** 2 for _ in letters] for code in ("ka", "lo", "mi", "su")}
  for split, n in [("train", 400), ("dev", 300), ("test", 300), ("final", 300)]:
      rows = []
      for _ in range(n):
          code = r.choice(list(langs))
          text = " ".join("".join(r.choices(letters, langs[code], k=r.randint(3, 6))) for _ in range(4))
          rows.append((f"{r.getrandbits(48):012x}", text, code))
      csv.writer(open(f"data/{split}.csv", "w", newline="")).writerows([("id", "text")] + [x[:2] for x in rows])
      csv.writer(open(f"data/{split}_lang.csv", "w", newline="")).writerows([("id", "lang")] + [x[::2] for x in rows])
files:
  .gitignore: |
    data/
    predictions.csv
    __pycache__/
  arbor.yaml: |
    task:
      goal: Identify the language of short texts more accurately
      metric: {name: accuracy, direction: maximize}
      eval:
        produce: python identify.py {split}
        outputs: [predictions.csv]
        dev: python evaluation/score.py dev
        test: python evaluation/score.py test
        final: python evaluation/score.py final
      protected: ["evaluation/**"]
      data: [data/]
      hidden: [data/test.csv, data/final.csv]
      labels: [data/test_lang.csv, data/final_lang.csv]
      answers: [data/dev_lang.csv]
  identify.py: |
    import csv, sys
    from collections import Counter, defaultdict

    def table(name):
        return dict(list(csv.reader(open(f"data/{name}.csv")))[1:])

    counts, langs = defaultdict(Counter), table("train_lang")
    for key, text in table("train").items():
        counts[langs[key]].update(text.replace(" ", ""))
    common = {lang: {c for c, _ in n.most_common(5)} for lang, n in sorted(counts.items())}
    with open("predictions.csv", "w") as out:
        print("id,lang", file=out)
        for key, text in table(sys.argv[1]).items():
            print(key, max(common, key=lambda lang: sum(c in common[lang] for c in text)), sep=",", file=out)
  evaluation/score.py: |
    import csv, json, sys

    def read(path):
        header, *rows = csv.reader(open(path, newline=""))
        if header != ["id", "lang"] or any(len(row) != 2 for row in rows) or len(dict(rows)) != len(rows):
            sys.exit(f"{path}: expected the columns id,lang and each id once")
        return dict(rows)

    gold, pred = read(f"data/{sys.argv[1]}_lang.csv"), read("predictions.csv")
    if pred.keys() != gold.keys() or not set(pred.values()) <= {"ka", "lo", "mi", "su"}:
        sys.exit("give one known language for every id, and no other ids")
    right = {key: pred[key] == lang for key, lang in gold.items()}
    print(json.dumps({"accuracy": sum(right.values()) / len(right), "per_example": right}))
