"""The loopback GitHub's endpoints for organisations and issues."""

from tests.support.github_routes import REPO, limited
from tests.support.github_server import Refusal, route
from tests.support.github_spec import description
from tests.support.github_state import user


def add_issue(repository, title, body, by, **fields):
    number = repository.next_number()
    url = f"{repository.hub.url}/{repository.name}/issues/{number}"
    issue = {"number": number, "state": "open", "title": title, "body": body, "html_url": url}
    repository.issues[number] = {**issue, "user": user(by), **fields}
    return repository.issues[number]


@route("GET", "/orgs/{org}/repos")
def _repositories(request, org):
    owned = [
        r for name, r in sorted(request.hub.repositories.items()) if name.startswith(f"{org}/")
    ]
    if not owned:
        raise Refusal(404, "Not Found")
    return [repository.json() for repository in request.page(owned)]


@route("GET", REPO + "/git/trees/{tree_sha}", "contents: read")
def _tree(request, tree_sha):
    if not (request.hub.folder / request.repository.name).exists():
        raise Refusal(409, "Git Repository is empty.")
    paths = request.repository.git.git("ls-tree", "-r", "--name-only", tree_sha).splitlines()
    if not paths:
        raise Refusal(404, "Not Found")
    return {"truncated": False, "tree": [{"path": path, "type": "blob"} for path in paths]}


@route("GET", REPO + "/issues", "issues: read")
def _issues(request):
    def matches(issue):
        creator = request.query.get("creator", issue["user"]["login"])
        state = request.query.get("state", "open")
        return creator == issue["user"]["login"] and state in ("all", issue["state"])

    return request.page(list(filter(matches, reversed(request.repository.issues.values()))))


@route("POST", REPO + "/issues", "issues: write", status=201)
def _create_issue(request):
    title, body = limited(request.body["title"], 256), limited(request.body["body"], 65_536)
    return add_issue(request.repository, title, body, request.token.login)


@route("PATCH", REPO + "/issues/{issue_number}", "issues: write")
def _edit_issue(request, issue_number):
    limited(request.body.get("body", ""), 65_536)
    # The reply is described as an issue plus optional extras, a form that cannot be filled in.
    operation = description()["paths"][REPO + "/issues/{issue_number}"]["patch"]
    reply = operation["responses"]["200"]["content"]["application/json"]
    reply["schema"] = reply["schema"].get("allOf", [reply["schema"]])[0]
    request.repository.issues[int(issue_number)].update(request.body)
    return request.repository.issues[int(issue_number)]
