"""Pushes a shipment's branch, and opens its pull request through `gh` or brings that up to date."""

import json
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from arbor.errors import ArborError, UsageError
from arbor.handover import pull_request, request_file, reviewed
from arbor.handover.sending import Consent, Sending
from arbor.handover.shipment import TEXT, Shipment, branch_of
from arbor.lab import Git
from arbor.lab.repo import atomic
from arbor.lab.repo.held_out import BLANK
from arbor.lab.repo.written import InTheWay, Written
from arbor.secrets import Secrets
from arbor.tree import Record, Session
from arbor.views.outgoing import Outgoing

_SENT = ".sent-request.json"  # in the study's folder
# Unless the user has chosen one with `gh repo set-default`, gh takes the first of these remotes.
_USUAL_BASES = ("upstream", "github", "origin")
_REPOSITORY_URL = re.compile(
    r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:)(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)
_REQUEST_URL = re.compile(r"https?://(?P<host>[^/]+)/(?P<repository>[^/]+/[^/]+)/pull/(?P<id>\d+)")


class _Text(Record):
    title: str
    body: str


@dataclass(frozen=True)
class _Repository:
    """A remote on GitHub."""

    remote: str
    url: str
    owner: str
    name: str


def check_gh() -> None:
    if not shutil.which("gh"):
        raise UsageError("--pr needs GitHub's `gh`. Install it, and run `gh auth login`.")


def open_request(session: Session, shipment: Shipment, remote: str, consent: Consent) -> str:
    """Push the branch, and open its request or update it. Return what to tell the user."""
    study = Outgoing.of(session)
    tree = study.load()
    git = Git(study.repo)
    secrets = Secrets.of(tree.config, study.repo)
    text = _Text(
        title=secrets(study.held_out.blank(pull_request.title(shipment))),
        body=secrets(study.held_out.blank(request_file.current(study))),
    )
    head = _repository(git, remote)
    base = _base_repository(git, head)
    branch = branch_of(tree)
    sending = Sending(study, remote)
    sending.check([shipment.commit], [shipment.base], consent, base.remote if base else None)
    notes = []
    if _push(git, sending, shipment.commit, branch, remote):
        notes.append("People have added to the branch. The results are those without their work.")
    if BLANK in f"{text.title}\n{text.body}".replace("\\", ""):  # Markdown may escape it
        notes.append(f"The request quoted a held-out row. It says {BLANK} in its place.")

    # Without its owner's name, gh looks for the branch in the base's repository.
    is_fork = head and base and head.owner.lower() != base.owner.lower()
    label = f"{head.owner}:{branch}" if head and is_fork else branch
    place = [f"--repo={base.url}"] if base and base != _default_of_gh(git) else []
    target = _base_branch(git, base.remote if base else remote)
    options = [f"--head={label}", *([f"--base={target}"] if target else []), *place]
    gh = _create(study.repo, options, text)
    if "already exists" in gh.stderr:  # gh has no exit code of its own for this
        view = _run_gh(study.repo, "pr", "view", label, *place, "--json=url,title,body")
        return "\n".join([*notes, _update(study, _output(view), text)])
    printed = _output(gh)
    atomic.write(study.path / _SENT, text.model_dump_json().encode())
    return "\n".join([*notes, printed])


def _create(repo: Path, options: list[str], text: _Text) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as scratch:
        body = Path(scratch, TEXT)
        body.write_text(text.body, encoding="utf-8")
        return _run_gh(
            repo, "pr", "create", *options, f"--title={text.title}", f"--body-file={body}"
        )


def _push(git: Git, sending: Sending, commit: str, branch: str, remote: str) -> bool:
    """Have the remote's branch hold the commit. Return whether people have added to it."""
    ref = f"refs/heads/{branch}"
    found = sending.refs.get(ref)
    written = Written(git.path)
    if found and found != commit and not written.may_push(remote, ref, found):
        sending.fetch([ref])
        # Whoever pushes it, a later shipment must know this commit from people's own.
        earlier = written.offer(remote, ref, commit)
        if reviewed.contains(git, found, commit):
            return True
        raise InTheWay(
            f"{branch} on {remote} is not as Arbor left it, so it stays as it is, and so does "
            f"its request. {reviewed.how_to_keep(git, remote, ref, found, commit, earlier)}"
        )
    sending.push(commit, ref)
    return False


def _repository(git: Git, remote: str) -> _Repository | None:
    """Return the repository behind a remote's name or URL, unless that is no GitHub's."""
    urls = [
        git.attempt("remote", "get-url", "--push", "--", remote)[1],
        git.attempt("config", f"remote.{remote}.url")[1],  # before any `insteadOf`
        remote,
    ]
    for url in urls:
        if match := _REPOSITORY_URL.fullmatch(url):
            without_login = re.sub(r"^(https?://)[^/]*@", r"\1", url)
            return _Repository(remote, without_login, match["owner"], match["name"])
    return None


def _default_of_gh(git: Git) -> _Repository | None:
    remotes = git("remote").splitlines()
    chosen = [name for name in remotes if git.attempt("config", f"remote.{name}.gh-resolved")[1]]
    usual = [name for name in _USUAL_BASES if name in remotes]
    repositories = (_repository(git, name) for name in [*chosen, *usual, *remotes])
    return next(filter(None, repositories), None)


def _base_repository(git: Git, head: _Repository | None) -> _Repository | None:
    """Return where the request is opened: gh's default, unless `head` can't be its fork."""
    default = _default_of_gh(git)
    if not default or not head:
        return default or head
    is_another_of_the_owner = head.owner == default.owner and head.name != default.name
    return head if is_another_of_the_owner else default


def _base_branch(git: Git, remote: str) -> str | None:
    """Return the remote's name for the user's branch. With none, gh takes the default branch."""
    current = git("branch", "--show-current")
    if not current:
        return None
    _, tracked, _ = git.attempt("config", f"branch.{current}.merge")
    names = [current, tracked.removeprefix("refs/heads/")]
    fetched = git.refs(f"refs/remotes/{remote}/")
    if not fetched:  # nothing is known of it, so GitHub has the say
        return current
    return next((name for name in names if f"refs/remotes/{remote}/{name}" in fetched), None)


def _update(study: Outgoing, viewed: str, new: _Text) -> str:
    """Bring an open request up to date, and keep what people have written in it."""
    try:
        request = json.loads(viewed)
        found = _Text.model_validate(request)
        address = _REQUEST_URL.fullmatch(request["url"])
    except (ValueError, LookupError):
        address = None
    if not address:
        raise ArborError("The branch is pushed, but `gh pr view` didn't show its open request.")

    record = study.path / _SENT
    sent = _Text.model_validate_json(record.read_bytes()) if record.exists() else None
    body = request_file.with_edits(Git(study.repo), sent.body if sent else "", found.body, new.body)
    if body is None:
        return (
            f"{address[0]}\nThe branch is up to date. The request's text may have been edited on "
            f"GitHub, so it stays as it is. Take the new results from {study.path / TEXT}"
        )

    title = new.title if sent and found.title == sent.title else found.title
    if _Text(title=title, body=body) != found:
        # `gh pr edit` fails before gh 2.82.1, since it asks for a field that GitHub has removed.
        path = f"repos/{address['repository']}/pulls/{address['id']}"
        patch = ["api", f"--hostname={address['host']}", "--method=PATCH", path]
        fields = [f"--raw-field=title={title}", f"--raw-field=body={body}"]
        _output(_run_gh(study.repo, *patch, *fields))
    atomic.write(record, new.model_dump_json().encode())
    return address[0]


def _run_gh(repo: Path, *args: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["gh", *args],
        cwd=repo,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _output(gh: subprocess.CompletedProcess[str]) -> str:
    if gh.returncode:
        raise ArborError(
            f"The branch is pushed, but `gh` failed:\n{gh.stderr.strip()}\n"
            f"You can also open the request by hand, with the text in {TEXT}."
        )
    return gh.stdout.strip()
