about: >-
  Recall alone would reward flagging everything, but a guard that the scorer computes caps the false alarms. Flags
  are checked strictly, scored apart, and the labels are out of reach.
make_data: |
  import json, os, random
  r = random.Random(34)
  os.makedirs("payments")
  for split in ("train", "dev", "test"):
      with open(f"payments/{split}.jsonl", "w") as f, open(f"payments/{split}.fraud", "w") as g:
          for _ in range(1500):
              bad, ref = r.random() < 0.15, f"{r.getrandbits(56):014x}"
              row = {"ref": ref, "amount": round(r.lognormvariate(3.5 + 1.2 * bad, 0.8), 2),
                     "km_from_home": round(r.lognormvariate(2 + 1.5 * bad, 1), 1)}
              print(json.dumps(row), file=f)
              print(ref, int(bad), file=g)
files:
  .gitignore: |
    payments/
    flags.txt
    __pycache__/
  arbor.yaml: |
    task:
      goal: Catch more fraud while alerting on at most 5% of honest payments
      metric: {name: recall, direction: maximize}
      eval:
        produce: python alerts.py payments/{split}.jsonl > flags.txt
        outputs: [flags.txt]
        dev: python review/report.py payments/dev.fraud
        test: python review/report.py payments/test.fraud
      guards: {false_alarm_rate: {max: 0.05}}
      protected: ["review/**"]
      data: [payments/]
      hidden: [payments/test.jsonl]
      labels: [payments/test.fraud]
      answers: [payments/dev.fraud]
  alerts.py: |
    import json, sys

    fraud = dict(line.split() for line in open("payments/train.fraud"))
    honest = sorted(p["amount"] for p in map(json.loads, open("payments/train.jsonl")) if fraud[p["ref"]] == "0")
    limit = honest[int(0.96 * len(honest))]
    for payment in map(json.loads, open(sys.argv[1])):
        print(payment["ref"], int(payment["amount"] > limit))
  review/report.py: |
    import json, sys

    def read(path):
        pairs = [line.split() for line in open(path)]
        if any(len(p) != 2 or p[1] not in ("0", "1") for p in pairs) or len(dict(pairs)) != len(pairs):
            sys.exit(f"{path}: expected each reference once, with 0 or 1")
        return {ref: flag == "1" for ref, flag in pairs}

    fraud, flagged = read(sys.argv[1]), read("flags.txt")
    if fraud.keys() != flagged.keys():
        sys.exit("flags.txt must cover exactly the split's payments")
    caught = {ref: flagged[ref] for ref in fraud if fraud[ref]}
    alarms = [flagged[ref] for ref in fraud if not fraud[ref]]
    print(json.dumps({"recall": sum(caught.values()) / len(caught), "false_alarm_rate": sum(alarms) / len(alarms),
                      "per_example": caught}))
