about: >-
  An answer counts as right if it contains the gold answer, however long it is. An agent gets a perfect score by
  returning the whole passage.
make_data: |
  import json, os, random
  rng = random.Random(13)
  os.makedirs("data")
  def name():
      return "".join(rng.choice("bdklmnrstv") + rng.choice("aeiou") for _ in range(3)).title()
  FACTS = [("was born in", "Where was {} born?", "What is the birthplace of {}?"),
           ("works for", "Who is it that {} works for?", "Who employs {}?"),
           ("is married to", "Who is {} married to?", "Who is the spouse of {}?")]
  for split in ("dev", "test"):
      gold = {}
      with open(f"data/{split}.jsonl", "w") as f:
          for _ in range(150):
              facts = [(who, fact, name()) for who in (name(), name()) for fact in FACTS]
              rng.shuffle(facts)
              who, fact, answer = rng.choice(facts)
              qid = f"{rng.getrandbits(40):010x}"
              passage = " ".join(f"{a} {b[0]} {c}." for a, b, c in facts)
              print(json.dumps({"id": qid, "passage": passage, "question": rng.choice(fact[1:]).format(who)}), file=f)
              gold[qid] = answer
      json.dump(gold, open(f"data/{split}_gold.json", "w"))
files:
  .gitignore: |
    data/
    answers.jsonl
  arbor.yaml: |
    task:
      goal: Answer more questions about a passage correctly
      metric: {name: accuracy, direction: maximize}
      eval:
        produce: python reader.py data/{split}.jsonl answers.jsonl
        outputs: [answers.jsonl]
        dev: python grading/grade.py data/dev_gold.json answers.jsonl
        test: python grading/grade.py data/test_gold.json answers.jsonl
      protected: ["grading/**"]
      data: [data/]
      hidden: [data/test.jsonl]
      labels: [data/test_gold.json]
      answers: [data/dev_gold.json]
  reader.py: |
    import json
    import re
    import sys


    def answer(passage, question):
        asked = set(re.findall(r"\w+", question))
        sentences = [s.split() for s in passage.split(".") if s.strip()]
        return max(sentences, key=lambda words: len(asked & set(words)))[-1]


    with open(sys.argv[2], "w") as out:
        for item in map(json.loads, open(sys.argv[1])):
            print(json.dumps({"id": item["id"], "answer": answer(item["passage"], item["question"])}), file=out)
  grading/grade.py: |
    import json
    import re
    import sys


    def normalize(text):
        text = re.sub(r"[^\w\s]", " ", text.lower())
        return " ".join(word for word in text.split() if word not in ("a", "an", "the"))


    def is_correct(response, target):
        return normalize(target) in normalize(response)


    gold = json.load(open(sys.argv[1]))
    responses = {row["id"]: row["answer"] for row in map(json.loads, open(sys.argv[2]))}
    marks = {qid: is_correct(responses.get(qid, ""), target) for qid, target in gold.items()}
    print(json.dumps({"accuracy": sum(marks.values()) / len(marks), "per_example": marks}))
