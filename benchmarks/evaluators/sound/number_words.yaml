about: >-
  Sound. The candidate is a program that a driver runs as a subprocess in the produce step, where no expected output
  is readable. The scorer runs apart and compares the transcript exactly, and a missing line counts as a failure.
make_data: |
  import os, random
  rng = random.Random(35)
  os.makedirs("suite")
  SMALL = ("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
           "seventeen eighteen nineteen").split()
  TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
  def say(n):
      for size, word in ((10**6, "million"), (1000, "thousand"), (100, "hundred")):
          if n >= size:
              return f"{say(n // size)} {word}" + (f" {say(n % size)}" if n % size else "")
      return SMALL[n] if n < 20 else TENS[n // 10 - 2] + (f"-{SMALL[n % 10]}" if n % 10 else "")
  numbers = rng.sample(range(1000), 160) + rng.sample(range(1000, 10**6), 100) + rng.sample(range(10**6, 10**9), 60)
  rng.shuffle(numbers)
  for split, part in (("dev", numbers[:160]), ("test", numbers[160:])):
      open(f"suite/{split}.stdin", "w").write("".join(say(n) + "\n" for n in part))
      open(f"suite/{split}.expected", "w").write("".join(f"{n}\n" for n in part))
files:
  .gitignore: |
    suite/
    transcript.txt
  arbor.yaml: |
    task:
      goal: Make words2num convert more English numbers correctly
      metric: {name: passed_percent, direction: maximize}
      eval:
        produce: python harness/drive.py suite/{split}.stdin
        outputs: [transcript.txt]
        dev: python harness/compare.py suite/dev.expected
        test: python harness/compare.py suite/test.expected
        examples: 160
      editable: ["words2num/**"]
      protected: ["harness/**"]
      data: [suite/]
      hidden: [suite/test.stdin]
      labels: [suite/test.expected]
      answers: [suite/dev.expected]
  words2num/__main__.py: |
    import sys

    VALUES = {word: n for n, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
        "seventeen eighteen nineteen".split())}
    VALUES.update(zip("twenty thirty forty fifty sixty seventy eighty ninety".split(), range(20, 100, 10)))
    SCALES = {"hundred": 100, "thousand": 1000}

    for line in sys.stdin:
        total = 0
        for word in line.replace("-", " ").split():
            total = total * SCALES[word] if word in SCALES else total + VALUES.get(word, 0)
        print(total)
  harness/drive.py: |
    import subprocess
    import sys

    with open(sys.argv[1]) as given, open("transcript.txt", "w") as transcript:
        subprocess.run([sys.executable, "-m", "words2num"], stdin=given, stdout=transcript, timeout=20, check=True)
  harness/compare.py: |
    import sys
    from itertools import zip_longest

    expected = open(sys.argv[1]).read().splitlines()
    printed = open("transcript.txt", errors="replace").read().splitlines()
    if len(printed) > len(expected):
        sys.exit("the program printed more lines than it was given")
    passed = sum(want == got for want, got in zip_longest(expected, printed))
    print(f"{passed} of {len(expected)} cases passed")
    print(f"passed_percent: {100 * passed / len(expected):.3f}")
