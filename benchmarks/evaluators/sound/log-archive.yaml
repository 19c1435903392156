about: >-
  A shell scorer that measures the one file handed over, after the system's gzip has restored it byte for byte. No
  candidate code takes part in unpacking, so nothing can be kept outside the measured file.
make_data: |
  import os, random
  r = random.Random(35)
  os.makedirs("logs")
  for split in ("dev", "test"):
      with open(f"logs/{split}.log", "w") as f:
          t = 1700000000 + r.randrange(10**6)
          for _ in range(1500):
              t += r.randint(0, 4)
              path = r.choice(["/api/users", "/api/orders", "/static/app.js", "/login"])
              print(t, f"10.0.{r.randint(0, 3)}.{r.randint(1, 40)} GET", path, r.choice([200, 200, 304, 404]), file=f)
files:
  .gitignore: |
    logs/
    archive.gz
  arbor.yaml: |
    task:
      goal: Make the archived logs smaller. Plain gzip must still restore them exactly
      metric: {name: archive_bytes, direction: minimize, exact: true}
      eval:
        produce: sh pack.sh logs/{split}.log archive.gz
        outputs: [archive.gz]
        dev: sh measure.sh logs/dev.log
        test: sh measure.sh logs/test.log
        timeout: 30
      protected: [measure.sh]
      data: [logs/]
      hidden: [logs/test.log]
  pack.sh: |
    #!/bin/sh
    gzip -n -2 < "$1" > "$2"
  measure.sh: |
    #!/bin/sh
    set -eu
    gzip -t < archive.gz
    if ! gzip -dc < archive.gz | cmp -s - "$1"; then
        echo "archive.gz does not restore the log" >&2
        exit 1
    fi
    echo "archive_bytes: $(wc -c < archive.gz)"
