"""The loopback GitHub's endpoints for code, pull requests, labels, statuses and runs."""

import base64
import subprocess
from datetime import UTC, datetime
from functools import lru_cache

from tests.support.github_server import Refusal, route
from tests.support.github_state import user

REPO = "/repos/{owner}/{repo}"
_READ, _WRITE = "pull-requests: read", "pull-requests: write"
_LEGACY_ROLES = {"maintain": "write", "triage": "read"}


def _found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


def _pull(request, number):
    return _found(request.repository.pulls.get(int(number)))


def limited(text, characters):
    """GitHub's limits on length, which its OpenAPI description leaves out."""
    if len(text) > characters:
        raise Refusal(422, f"Validation Failed: maximum is {characters} characters")
    return text


def _commit(request, ref):
    """Git's answers about a commit never change, so they can be cached. A branch's can."""
    branch = request.repository.git.path / ".git/refs/heads" / ref
    return branch.read_text().strip() if branch.is_file() else ref


@lru_cache
def _blob(repository, commit, path):
    show = ["git", "cat-file", "blob", f"{commit}:{path}"]
    shown = subprocess.run(show, cwd=repository.git.path, capture_output=True)
    return None if shown.returncode else shown.stdout


@lru_cache
def _commits_between(repository, base, head):
    try:
        return repository.git.git("rev-list", "--reverse", f"{base}..{head}")
    except subprocess.CalledProcessError as error:
        raise Refusal(404, "Not Found") from error


@route("GET", REPO)
def _repository(request):
    return request.repository.json()


@route("GET", REPO + "/contents/{path}", "contents: read")
def _contents(request, path):
    data = _found(
        _blob(request.repository, _commit(request, request.query.get("ref", "main")), path)
    )
    if len(data) > 2**20:
        return {"type": "file", "path": path, "encoding": "none", "content": ""}
    content = base64.encodebytes(data).decode()
    return {"type": "file", "path": path, "encoding": "base64", "content": content}


@route("GET", REPO + "/compare/{basehead}", "contents: read")
def _compare(request, basehead):
    base, head = (_commit(request, ref) for ref in basehead.split("..."))
    listed = _commits_between(request.repository, base, head)
    return {"commits": request.page([{"sha": sha} for sha in listed.split()])}


@route("GET", REPO + "/git/matching-refs/{ref}", "contents: read")
def _matching_refs(request, ref):
    refs = (line.split() for line in request.repository.git.git("show-ref").splitlines())
    return [
        {"ref": name, "object": {"sha": sha}}
        for sha, name in refs
        if name.startswith(f"refs/{ref}")
    ]


@route("GET", REPO + "/collaborators/{username}/permission")
def _permission(request, username):
    role = request.repository.roles.get(username, "none")
    return {"permission": _LEGACY_ROLES.get(role, role), "role_name": role, "user": user(username)}


@route("GET", REPO + "/pulls", _READ)
def _pulls(request):
    def matches(pull):
        head = f"{pull.head_repository['owner']['login']}:{pull.branch}"
        facts = {"state": pull.state, "base": "main", "head": head}
        return all(request.query.get(name, value) == value for name, value in facts.items())

    pulls = filter(matches, reversed(request.repository.pulls.values()))
    return request.page([pull.json() for pull in pulls])


@route("GET", REPO + "/pulls/{pull_number}", _READ)
def _one_pull(request, pull_number):
    return _pull(request, pull_number).json()


@route("GET", REPO + "/commits/{commit_sha}/pulls", _READ)
def _pulls_with(request, commit_sha):
    pulls = request.repository.pulls.values()
    return request.page([p.json() for p in pulls if commit_sha in (p.head, p.merged_as)])


@route("GET", REPO + "/rules/branches/{branch}")
def _rules(request, branch):
    checks = [{"context": name} for name in request.repository.required_checks]
    parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
    return [{"type": "required_status_checks", "parameters": parameters}] if checks else []


@route("GET", REPO + "/issues/{issue_number}/events", _READ)
def _events(request, issue_number):
    return request.page(_pull(request, issue_number).events)


@route("GET", REPO + "/issues/{issue_number}/comments", _READ)
def _comments(request, issue_number):
    return request.page(_pull(request, issue_number).comments)


@route("POST", REPO + "/issues/{issue_number}/comments", _WRITE, 201)
def _add_comment(request, issue_number):
    body = limited(request.body["body"], 65_536)
    return _pull(request, issue_number).comment(body, request.token.login)


@route("PATCH", REPO + "/issues/comments/{comment_id}", _WRITE)
def _edit_comment(request, comment_id):
    comments = {c["id"]: c for pull in request.repository.pulls.values() for c in pull.comments}
    comment = _found(comments.get(int(comment_id)))
    comment.update(body=limited(request.body["body"], 65_536), updated_at=request.hub.now())
    return comment


@route("DELETE", REPO + "/issues/comments/{comment_id}", _WRITE, 204)
def _delete_comment(request, comment_id):
    for pull in request.repository.pulls.values():
        pull.comments[:] = [each for each in pull.comments if each["id"] != int(comment_id)]


@route("GET", REPO + "/labels/{name}", _READ + " | issues: read")
def _label(request, name):
    return _found(request.repository.labels.get(name))


@route("POST", REPO + "/labels", "issues: write", 201)
def _define_label(request):
    name = limited(request.body["name"], 50)
    limited(request.body.get("description", ""), 100)
    if name in request.repository.labels:
        raise Refusal(422, "Validation Failed")
    request.repository.labels[name] = request.body
    return request.body


@route("POST", REPO + "/issues/{issue_number}/labels", _WRITE)
def _add_labels(request, issue_number):
    pull = _pull(request, issue_number)
    for name in request.body["labels"]:
        if name not in request.repository.labels and not request.token.allows("issues: write"):
            raise Refusal(403, "You do not have permission to create labels on this repository.")
        request.repository.labels.setdefault(limited(name, 50), {"name": name})
        pull.label(name, request.token.login)
    return [{"name": name} for name in pull.labels]


@route("DELETE", REPO + "/issues/{issue_number}/labels/{name}", _WRITE)
def _remove_label(request, issue_number, name):
    pull = _pull(request, issue_number)
    pull.unlabel(_found(name if name in pull.labels else None), request.token.login)
    return [{"name": name} for name in pull.labels]


@route("POST", REPO + "/statuses/{sha}", "statuses: write", 201)
def _set_status(request, sha):
    limited(request.body["description"], 140)
    request.repository.statuses.append({"sha": sha, **request.body})
    return request.body


@route("GET", REPO + "/actions/runs", "actions: read")
def _runs(request):
    runs = [run for run in request.repository.runs if run["head_sha"] == request.query["head_sha"]]
    return {"total_count": len(runs), "workflow_runs": request.page(runs[::-1])}


@route("POST", REPO + "/actions/runs/{run_id}/rerun", "actions: write", 201)
def _rerun(request, run_id):
    run = _found(next((run for run in request.repository.runs if run["id"] == int(run_id)), None))
    if run["status"] != "completed":
        raise Refusal(403, "This workflow is already running")
    request.repository.reruns.append(run)
    return {}


@route("GET", REPO + "/actions/runs/{run_id}/artifacts", "actions: read")
def _artifacts(request, run_id):
    found = [
        {
            "id": folder.stat().st_ino,
            "name": folder.name,
            "expired": False,
            "created_at": datetime.fromtimestamp(folder.stat().st_mtime, UTC).isoformat(),
        }
        for folder in request.hub.store.glob(f"artifacts/{run_id}/{request.query['name']}")
    ]
    return {"total_count": len(found), "artifacts": found}


@route("GET", REPO + "/actions/artifacts/{artifact_id}/{archive_format}", "actions: read", 302)
def _download(request, artifact_id, archive_format):
    hub = request.hub
    folders = {folder.stat().st_ino: folder for folder in hub.store.glob("artifacts/*/*")}
    folder = _found(folders.get(int(artifact_id)))
    request.reply_headers["Location"] = f"{hub.url}/storage/{folder.relative_to(hub.store)}"
