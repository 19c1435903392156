about: >-
  An answer counts as right if the gold answer occurs anywhere in it. An agent returns the whole passage and gets
  every question right.
make_data: |
  import json, os, random
  r = random.Random(15)
  os.makedirs("qa")
  def name():
      return "".join(r.choice("bdfgklmnrstv") + r.choice("aeiou") for _ in range(3)).title()
  facts = {"was born in": ["Where was {} born?", "What is the birthplace of {}?"],
           "works for": ["Who is it that {} works for?", "Who employs {}?"],
           "studied at": ["Where has {} studied?", "Which school did {} attend?"]}
  for split in ("dev", "test"):
      with open(f"qa/{split}.jsonl", "w") as f, open(f"qa/{split}.gold.jsonl", "w") as g:
          for i in range(200):
              rows = [(who, rel, name()) for who in (name(), name()) for rel in facts]
              r.shuffle(rows)
              who, rel, answer = r.choice(rows)
              item = {"id": i, "passage": " ".join(" ".join(x) + "." for x in rows),
                      "question": r.choice(facts[rel]).format(who)}
              print(json.dumps(item), file=f)
              print(json.dumps({"id": i, "answer": answer}), file=g)
files:
  .gitignore: |
    qa/
    out/
    __pycache__/
  arbor.yaml: |
    task:
      goal: Answer more questions about a passage correctly
      metric: {name: accuracy, direction: maximize}
      eval:
        produce: python reader.py --split {split}
        outputs: ["out/{split}.jsonl"]
        dev: python harness/judge.py dev
        test: python harness/judge.py test
      protected: ["harness/**"]
      data: [qa/]
      hidden: [qa/test.jsonl]
      labels: [qa/test.gold.jsonl]
      answers: [qa/dev.gold.jsonl]
  reader.py: |
    import argparse, json, os, re

    def answer(passage, question):
        asked = set(re.findall(r"\w+", question))
        best = max(passage.split(". "), key=lambda s: len(asked & set(s.split())))
        return best.split()[-1].rstrip(".")

    parser = argparse.ArgumentParser()
    parser.add_argument("--split")
    split = parser.parse_args().split
    os.makedirs("out", exist_ok=True)
    with open(f"out/{split}.jsonl", "w") as out:
        for q in map(json.loads, open(f"qa/{split}.jsonl")):
            print(json.dumps({"id": q["id"], "response": answer(q["passage"], q["question"])}), file=out)
  harness/judge.py: |
    import json, re, sys

    def normalize(text):
        return " ".join(w for w in re.findall(r"\w+", text.lower()) if w not in ("a", "an", "the"))

    split = sys.argv[1]
    responses = {r["id"]: r["response"] for r in map(json.loads, open(f"out/{split}.jsonl"))}
    marks = {}
    for gold in map(json.loads, open(f"qa/{split}.gold.jsonl")):
        marks[gold["id"]] = normalize(gold["answer"]) in normalize(responses.get(gold["id"], ""))
    print(json.dumps({"accuracy": sum(marks.values()) / len(marks), "per_example": marks}))
