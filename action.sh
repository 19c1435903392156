#!/bin/bash
# The step of action.yml that judges. It gets BASE, HEAD, REQUIRE_GAIN and the path of ARBOR.
set -euo pipefail

if [ -z "$BASE" ]; then
    echo "This is no pull request, so give the action a base." >&2
    exit 2
fi
for commit in "$BASE" "$HEAD"; do
    git cat-file -e "$commit^{commit}" 2> /dev/null || git fetch --quiet --depth=1 origin -- "$commit" || exit 2
done
head=$(git rev-parse --verify "$HEAD^{commit}")
base=$(git rev-parse --verify "$BASE^{commit}")

# Whatever prepares the data runs in the checkout, outside the sandbox, so the checkout must be the base's.
was=$(git rev-parse HEAD)
trap 'git checkout --quiet "$was"' EXIT
git checkout --quiet --detach "$base"

folder=$(mktemp -d "$RUNNER_TEMP/verdict.XXXXXX")
status=0
"$ARBOR" judge "$base" "$head" sandbox=required --output "$folder" > /dev/null || status=$?
[ "$status" -le 1 ] && [ -f "$folder/verdict.md" ] || exit 2

cat "$folder/verdict.md" >> "$GITHUB_STEP_SUMMARY"
{
    echo "verdict=$([ "$status" = 0 ] && echo better || echo not_better)"
    echo "folder=$folder"
} | tee -a "$GITHUB_OUTPUT"
[ "$status" = 0 ] || [ "$REQUIRE_GAIN" = false ]
