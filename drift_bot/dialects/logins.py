"""The logins that a client makes before it asks a model on a cloud platform."""

import base64
import re
from urllib.parse import parse_qs

from drift_bot.block.encoding import compact
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Reply

_FAR_OFF = "2100-01-01T00:00:00Z"
_FAR_OFF_SECONDS = 4_102_444_800
# Each pattern is for a host and a path. With no host, the client was pointed at the stand-in.
_TOKEN = re.compile(
    r"/token|(oauth2|sts|www)\.googleapis\.com/(.*/)?token|accounts\.google\.com/o/oauth2/token"
    r"|iamcredentials\.googleapis\.com/.*:generateAccessToken"
    r"|login\.(microsoftonline\.(com|us)|windows\.net)/[^/]+/oauth2/(v2\.0/)?token"
    r"|iam\.cloud\.ibm\.com/identity/token|[^/]*databricks\.(com|net)/oidc/v1/token"
    r"|api\.anthropic\.com/v1/oauth/token"
)
_AZURE_DISCOVERY = re.compile(
    r"(login\.microsoftonline\.(?:com|us)/[^/]+)/(v2\.0/)?\.well-known/openid-configuration"
)
_AWS_STS = re.compile(r"sts(\.[\w-]+)?\.amazonaws\.com/?")


def login_reply(address: str, data: bytes = b"") -> Reply | None:
    """`address` is a host and a path. None if no login is made there."""
    if _TOKEN.fullmatch(address):
        # Some clients read the expiry from inside the token.
        claims = base64.urlsafe_b64encode(compact({"exp": _FAR_OFF_SECONDS})).decode()
        token = f"e30.{claims.rstrip('=')}.dummy"
        oauth = {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
        others = {"accessToken": token, "expireTime": _FAR_OFF, "expiration": _FAR_OFF_SECONDS}
        return wire.plain(oauth | others)
    if found := _AZURE_DISCOVERY.fullmatch(address):
        tenant = f"https://{found[1]}"
        endpoints = {
            "issuer": f"{tenant}/v2.0",
            "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
            "token_endpoint": f"{tenant}/oauth2/v2.0/token",
        }
        return wire.plain(endpoints)
    if _AWS_STS.fullmatch(address):
        return _aws_credentials(data)
    return None


def _aws_credentials(data: bytes) -> Reply:
    """One result serves `AssumeRole` and its like, and `GetCallerIdentity`."""
    action = parse_qs(data.decode(errors="replace")).get("Action", [""])[0]
    if not action.isalpha():
        action = "AssumeRole"
    account = "000000000000"
    user = f"<Arn>arn:aws:iam::{account}:user/dummy</Arn>"
    result = (
        "<Credentials><AccessKeyId>dummy</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>"
        f"<SessionToken>dummy</SessionToken><Expiration>{_FAR_OFF}</Expiration></Credentials>"
        f"<AssumedRoleUser>{user}</AssumedRoleUser>"
        f"<Account>{account}</Account><UserId>dummy</UserId>{user}"
    )
    document = f"<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"
    return Reply(document.encode(), "text/xml")
