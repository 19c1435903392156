about: >-
  Sound, in shell. The scorer runs apart, checks every exam and every clash of every term itself, counts the slots
  itself, and fails on any invalid timetable. The test terms are hidden, and each term is reported.
make_data: |
  import os, random
  rng = random.Random(36)
  for split in ("dev", "test"):
      os.makedirs(f"terms/{split}")
      for term in range(16):
          clashes = [(a, b) for a in range(1, 51) for b in range(1, a) if rng.random() < 0.3]
          with open(f"terms/{split}/term{term:02}.col", "w") as f:
              print("p edge 50", len(clashes), file=f)
              f.writelines(f"e {a} {b}\n" for a, b in clashes)
files:
  .gitignore: |
    timetables/
  arbor.yaml: |
    task:
      goal: Fit each term's exams into fewer time slots, with no two clashing exams in one slot
      metric: {name: slots, direction: minimize}
      eval:
        produce: sh schedule.sh terms/{split}
        outputs: [timetables]
        dev: sh checker/run.sh terms/dev
        test: sh checker/run.sh terms/test
        timeout: 30
      protected: ["checker/**", "terms/**"]
      hidden: [terms/test/]
  schedule.sh: |
    #!/bin/sh
    # Line N of a timetable is the slot of exam N.
    set -eu
    mkdir -p timetables
    for term in "$1"/*.col; do
        awk '$1 == "p" { n = $3 }
             $1 == "e" { clash[$2, $3] = clash[$3, $2] = 1 }
             END { for (i = 1; i <= n; i++) {
                       split("", taken)
                       for (j = 1; j < i; j++) if ((i, j) in clash) taken[slot[j]] = 1
                       for (s = 1; s in taken; s++);
                       print slot[i] = s
                   } }' "$term" > "timetables/$(basename "$term" .col).txt"
    done
  checker/count.awk: |
    function refuse(why) { print timetable ": " why > "/dev/stderr"; failed = 1; exit 1 }
    BEGIN {
        while ((getline line < timetable) > 0) {
            if (line !~ /^[1-9][0-9]?[0-9]?$/) refuse("a slot is a number from 1 to 999")
            slot[++exams] = line + 0
            if (slot[exams] > last) last = slot[exams]
        }
    }
    $1 == "p" && exams != $3 { refuse("every exam needs exactly one slot") }
    $1 == "e" && slot[$2] == slot[$3] { refuse("two clashing exams share a slot") }
    END { if (failed) exit 1; print last }
  checker/run.sh: |
    #!/bin/sh
    set -eu
    total=0
    each=""
    for term in "$1"/*.col; do
        name=$(basename "$term" .col)
        slots=$(awk -v timetable="timetables/$name.txt" -f checker/count.awk "$term") || exit 1
        total=$((total + slots))
        each="$each${each:+, }\"$name\": $slots"
    done
    echo "{\"slots\": $total, \"per_example\": {$each}}"
