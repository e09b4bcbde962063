"""The marks that the update bots put on their own security updates.

A pull request's body quotes release notes and commit messages, which anyone who publishes a
package can write. Only the parts before the first quotation and after the last one are read.
"""

import re

from drift_bot.core.config.github import Security
from drift_bot.github.model import Pull

_FIRST_QUOTATION = re.compile(r"<details|<blockquote|^\s*>", re.IGNORECASE | re.MULTILINE)
_DEPENDABOT_OPENING = re.compile(r"\*\*This update includes (a security fix|security fixes)\.\*\*")
_DEPENDABOT_FOOTER = "<summary>Dependabot commands and options</summary>"
# After a space, since `requests[security]` is a package with an extra.
_RENOVATE_TITLE = re.compile(r"\s\[security\]( \([^()]+\))?\s*$", re.IGNORECASE)


def marked_by_bot(pull: Pull, security: Security) -> bool:
    login = pull.user.login.casefold() if pull.user else ""
    if login in map(str.casefold, security.renovate) and _RENOVATE_TITLE.search(pull.title):
        return True
    if login in map(str.casefold, security.dependabot) and pull.base.repo:
        return _dependabot_says_so(pull.body or "", pull.base.repo.full_name)
    return False


def _dependabot_says_so(body: str, repository: str) -> bool:
    if _DEPENDABOT_OPENING.search(_FIRST_QUOTATION.split(body, maxsplit=1)[0]):
        return True
    before, found, footer = body.rpartition(_DEPENDABOT_FOOTER)
    # A long body is cut short, and then its last footer can be a quoted one.
    quoted = before.count("<blockquote") > before.count("</blockquote") or "</blockquote" in footer
    own_alerts = (
        r"^You can disable automated security fix PRs for this repo from the "
        rf"\[Security Alerts page\]\(\S+/{re.escape(repository)}/network/alerts\)"
    )
    return bool(found and not quoted and re.search(own_alerts, footer, re.MULTILINE))
