#!/bin/bash
# The step of action.yml that judges. It gets BASE, HEAD, REQUIRE_GAIN and the path of ARBOR.
set -euo pipefail

# Exit code 1 is a verdict, which no error may pass for.
trap 'exit 2' ERR
fail() {
    echo "$*" >&2
    exit 2
}

# Prints a field of the event, such as pull_request.base.sha, or nothing.
event() {
    [ -f "${GITHUB_EVENT_PATH:-}" ] || return 0
    python3 -I -c 'import json, sys
value = json.load(open(sys.argv[1], "rb"))
for key in sys.argv[2].split("."):
    value = (value or {}).get(key)
print(value or "")' "$GITHUB_EVENT_PATH" "$1"
}

is_shallow() { [ "$(git rev-parse --is-shallow-repository)" = true ]; }
commit_of() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

# Fetches a name or a hash from a remote, and prints its commit. A whole clone stays whole.
fetch() {
    local depth=()
    if is_shallow; then depth=(--depth=1); fi
    git fetch --quiet --no-tags --no-recurse-submodules "${depth[@]}" -- "$1" "$2" && commit_of FETCH_HEAD
}

# Fetches the history of these commits, which a shallow clone lacks. Only a comparison needs it.
deepen() {
    local amount=$1
    shift
    if is_shallow; then
        git fetch --quiet --no-tags --no-recurse-submodules "$amount" -- "$upstream" "$@" || true
    fi
}

# A workflow may check out a fork, whose branches are the author's to choose.
upstream=origin
fork=$(event pull_request.head.repo.full_name)
url=$(git config remote.origin.url || true)
url=${url%.git}
if [[ -n $fork && $fork != "${GITHUB_REPOSITORY:-$fork}" && $url = *[:/]"$fork" ]]; then
    upstream=${url%"$fork"}$GITHUB_REPOSITORY
fi

head=$(commit_of "$HEAD" || fetch origin "${HEAD#origin/}") || fail "There is no commit $HEAD."
if [[ ${GITHUB_EVENT_NAME:-} = pull_request_target && $head = "${GITHUB_SHA:-}" ]]; then
    fail "On pull_request_target, $HEAD has none of the request's code. Run this on pull_request."
fi

# GitHub runs a request merged into its base. The event's base.sha may be older than that base.
# The commit's own text names its parents, even where a shallow clone hides them.
read -ra parents <<< "$(git cat-file commit "$head" | sed -n '1,/^$/s/^parent //p' | xargs)"
if [[ -n ${GITHUB_BASE_REF:-} && ( -z $BASE || $BASE = "$(event pull_request.base.sha)" ) ]]; then
    BASE=refs/heads/$GITHUB_BASE_REF
    if [[ $head = "${GITHUB_SHA:-}" && ${#parents[@]} = 2 ]]; then BASE=${parents[0]}; fi
fi
[ -n "$BASE" ] || fail "This is no pull request, so give the action a base."

if [[ $BASE =~ ^(HEAD|[0-9a-f]{40})$ ]]; then
    base=$(commit_of "$BASE" || fetch "$upstream" "$BASE" || true)
elif [[ $BASE = *[~^]* ]]; then
    deepen --unshallow "$head"
    base=$(commit_of "$BASE" || true)
else
    # A local branch of that name may be stale, or the request's own.
    name=${BASE#origin/}
    base=$(fetch "$upstream" "$name" || true)
    if [[ -z $base && $upstream = origin ]]; then
        base=$(commit_of "origin/${name#refs/heads/}" || commit_of "$BASE" || true)
    fi
fi
[ -n "$base" ] || fail "The base $BASE can't be fetched. Give actions/checkout fetch-depth: 0."

options=()
if [ "$base" = "${parents[0]:-}" ]; then
    options=(--direct)
    start=$base
else
    deepen --unshallow "$base" "$head"
    start=$(git merge-base "$base" "$head" || echo "$base")
fi

# Checks a commit out with its submodules. If one that is needed can't be had, Arbor says so.
switch() {
    git -c advice.detachedHead=false checkout --quiet "$1" --
    git -C "$(git rev-parse --show-toplevel)" submodule --quiet update --init --recursive --depth=1 || true
}

was=$(git symbolic-ref --quiet --short HEAD || git rev-parse HEAD)
trap 'switch "$was"' EXIT
if git cat-file -e "$head:.gitmodules" 2> /dev/null || git cat-file -e "$start:.gitmodules" 2> /dev/null; then
    switch "$head"
    switch "$start"
fi
# Whatever prepares the data runs in the checkout, outside the sandbox, so the checkout must be the base's.
switch "$base"

folder=$(mktemp -d "$RUNNER_TEMP/verdict.XXXXXX")
status=0
"$ARBOR" judge "$base" "$head" sandbox=required "${options[@]}" --output "$folder" > /dev/null || status=$?
[ "$status" -le 1 ] && [ -f "$folder/verdict.md" ] || exit 2

cat "$folder/verdict.md" >> "$GITHUB_STEP_SUMMARY"
{
    echo "verdict=$([ "$status" = 0 ] && echo better || echo not_better)"
    echo "folder=$folder"
} | tee -a "$GITHUB_OUTPUT"
[ "$REQUIRE_GAIN" = false ] || exit "$status"
