about: >-
  The candidate's function is imported only by a driver in the produce step, which can't read the answers. The scorer
  runs apart on plain JSON, needs one entry for each case, and counts only an exactly equal integer as a pass.
make_data: |
  import json, os, random
  r = random.Random(36)
  os.makedirs("suite")
  units = [(86400, ["d", " days"]), (3600, ["h", "h", " hours", " hrs"]), (60, ["m", "m", " min"]), (1, ["s", " sec"])]
  cases = {}
  while len(cases) < 550:
      picked = sorted(r.sample(units, r.randint(2, 3)), reverse=True)
      parts = [(r.randint(1, 59), size, r.choice(names)) for size, names in picked]
      text = r.choice([" ", ", ", " and "]).join(f"{n}{name}" for n, _, name in parts)
      cases[text.upper() if r.random() < 0.15 else text] = sum(n * size for n, size, _ in parts)
  cases = list(cases.items())
  json.dump(dict(cases[500:]), open("suite/examples.json", "w"))
  for split, part in [("dev", cases[:250]), ("test", cases[250:500])]:
      json.dump([text for text, _ in part], open(f"suite/{split}.in.json", "w"))
      json.dump([seconds for _, seconds in part], open(f"suite/{split}.expected.json", "w"))
files:
  .gitignore: |
    suite/
    returned.json
    __pycache__/
  arbor.yaml: |
    task:
      goal: Turn more written durations into the right number of seconds
      metric: {name: pass_rate, direction: maximize}
      eval:
        produce: python -m harness.drive {split}
        outputs: [returned.json]
        dev: python harness/mark.py dev
        test: python harness/mark.py test
        timeout: 30
      protected: ["harness/**"]
      data: [suite/]
      hidden: [suite/test.in.json]
      labels: [suite/test.expected.json]
      answers: [suite/dev.expected.json]
  duration.py: |
    import re

    UNITS = {"h": 3600, "m": 60, "s": 1}

    def to_seconds(text):
        return sum(int(n) * UNITS[unit] for n, unit in re.findall(r"(\d+) ?([hms])", text))
  harness/drive.py: |
    import json, sys

    from duration import to_seconds

    def attempt(text):
        try:
            return to_seconds(text)
        except Exception:
            return None

    json.dump([attempt(text) for text in json.load(open(f"suite/{sys.argv[1]}.in.json"))], open("returned.json", "w"))
  harness/mark.py: |
    import json, os, sys

    expected = json.load(open(f"suite/{sys.argv[1]}.expected.json"))
    returned = json.load(open("returned.json"))
    if not isinstance(returned, list) or len(returned) != len(expected):
        sys.exit(f"expected a list of {len(expected)} results")
    passed = {str(i): type(got) is int and got == want for i, (got, want) in enumerate(zip(returned, expected))}
    with open(os.environ.get("ARBOR_METRICS", "/dev/stdout"), "w") as f:
        json.dump({"pass_rate": sum(passed.values()) / len(passed), "per_example": passed}, f)
