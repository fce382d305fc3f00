"""Sends requests to the Proxmox API, waits for its tasks, retries safely and explains failures."""

import os
import re
import ssl
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlsplit

import requests
from proxmoxer import ProxmoxAPI, ResourceException
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.exceptions import InsecureRequestWarning

from okd_infra.config.keys import api_token
from okd_infra.errors import Invalid, UserError, quoted

Method = Literal["get", "post", "put", "delete"]
Result = TypeVar("Result")

TIMEOUTS = (5, 35)  # to connect, and to answer: Proxmox gives up on a request after 30 s
RETRY_PAUSES = (0.2, 1, 3)
_LOCKED = re.compile(r"can't lock file|cfs[- ]lock|lock request timeout|got lock timeout")
_LOG_LINES = 20
_TRUST_THE_CA = "point SSL_CERT_FILE at its CA, which for a new host is in /etc/pve/pve-root-ca.pem"
_CERTIFICATE_FIXES = {  # by OpenSSL's X509_V_ERR codes
    9: "correct the clocks of this machine and of the host",
    10: "renew it under the host's System > Certificates",
    62: "address Proxmox by a name that is in its certificate",
    64: "address Proxmox by a name that is in its certificate",
}


class Refused(UserError):
    """Proxmox was reached, and refused the request."""

    def __init__(self, message: str, fix: str, status: int | None = None) -> None:
        super().__init__(f"{message}\n  {fix}")
        self.message, self.fix, self.status = message, fix, status


class Untrusted(UserError):
    """The certificate could not be verified, so the token was not sent."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}\n  {fix}, or set proxmox.insecure: true")
        self.message, self.fix = message, fix


class _Interrupted(UserError):
    """The request may or may not have taken effect."""


class _ContextAdapter(HTTPAdapter):
    """Makes requests use our TLS context, and with it our choice of trusted CAs."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, ssl_context=self._context)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Does nothing, because the TLS context verifies the certificate."""


def _system_trust() -> ssl.SSLContext:
    """Returns a TLS context that trusts the system's CAs and SSL_CERT_FILE, like the provider."""
    if (ca_file := os.environ.get("SSL_CERT_FILE")) and not Path(ca_file).is_file():
        raise UserError(
            f"SSL_CERT_FILE names {quoted(ca_file)}, which is not a file\n"
            "  point it at a copy of /etc/pve/pve-root-ca.pem"
        )
    context = ssl.create_default_context()
    # Python 3.13 turns this on, and the CA that Proxmox generates has no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)  # on macOS, Python has no others
    return context


def _record_chains(context: ssl.SSLContext, chains: list[list[str]]) -> None:
    """Adds to `chains` the certificates by which each connection is verified, in PEM."""

    class Socket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            inner: Any = getattr(self, "_sslobj")  # noqa: B009 (public only from Python 3.13)
            chains.append([each.public_bytes() for each in inner.get_verified_chain()])

    context.sslsocket_class = Socket


def ca_certificates_of(endpoint: str, token: str) -> str:
    """Returns, in PEM, only those of this machine's CAs that are needed to trust the endpoint."""
    chains: list[list[str]] = []
    _record_chains(context := _system_trust(), chains)
    Api(endpoint, token, insecure=False, trust=context).get("version")
    return "".join(chains[-1][1:] or chains[-1])  # a self-signed certificate is its own CA


def _no_trust() -> ssl.SSLContext:
    warnings.filterwarnings("ignore", category=InsecureRequestWarning)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Api:
    def __init__(
        self, endpoint: str, token: str, insecure: bool, trust: ssl.SSLContext | None = None
    ) -> None:
        try:
            self.token_id, _, self._secret = api_token(token.strip()).partition("=")
        except Invalid as error:
            raise UserError(f"proxmoxToken {error}\n  {error.fix}") from None
        self._endpoint = endpoint
        user, _, token_name = self.token_id.partition("!")
        self._client = ProxmoxAPI(
            urlsplit(endpoint).netloc,
            user=user,
            token_name=token_name,
            token_value=self._secret,
            verify_ssl=not insecure,
            timeout=TIMEOUTS,
        )
        adapter = _ContextAdapter(_no_trust() if insecure else trust or _system_trust())
        self._client._store["session"].mount("https://", adapter)

    def get(self, *path: str | int, **parameters: Any) -> Any:
        return _retried(
            lambda: self.send("get", *path, **parameters), is_read=True, is_repeatable=True
        )

    def change(
        self,
        what: str,
        request: Callable[[], Any],
        timeout: float = 300,
        *,
        is_repeatable: bool = False,
    ) -> None:
        """Makes a request that changes something, and waits for the task that it starts.

        If it `is_repeatable`, the request is sent again when its connection breaks.
        """

        def attempt() -> None:
            if isinstance(task := request(), str):
                self._await(what, task, timeout)

        _retried(attempt, is_read=False, is_repeatable=is_repeatable)

    def send(self, method: Method, *path: str | int, **parameters: Any) -> Any:
        """Sends one request, with no retry."""
        resource = self._client([quote(str(part), safe=":") for part in path])
        request = f"{method.upper()} /{'/'.join(map(str, path))}"
        try:
            answer = getattr(resource, method)(**parameters)
        except ResourceException as error:
            raise self._refusal(request, error) from None
        except requests.RequestException as error:
            raise self._unreachable(error, is_upload=path[-1] == "upload") from None
        except (KeyError, TypeError, AttributeError):  # JSON, but not in Proxmox's envelope
            raise self._not_proxmox() from None
        if isinstance(answer, dict) and isinstance(answer.get("errors"), bytes):
            raise self._not_proxmox()
        return answer

    def _await(self, what: str, task: str, timeout: float) -> None:
        host = task.split(":")[1]  # an upload's task runs where the request arrived
        path = ("nodes", host, "tasks", task)
        deadline, pause = time.monotonic() + timeout, 0.05
        while (state := self.get(*path, "status"))["status"] == "running":
            if time.monotonic() > deadline:
                raise UserError(
                    f"Proxmox did not {what} within {timeout:g} s\n"
                    f"  see the task under {host} > Task History, then try again"
                )
            time.sleep(pause)
            pause = min(pause * 2, 1)
        outcome = state.get("exitstatus", "no exit status")
        if outcome != "OK" and not outcome.startswith("WARNINGS"):
            log = [f"    {line['t']}" for line in self.get(*path, "log", limit=5000)]
            raise Refused(
                "\n".join([f"Proxmox could not {what}: {outcome}", *log[-_LOG_LINES:]]),
                _unlock_fix(outcome, task.split(":")[6]) or f"fix that on {host}, then try again",
            )

    def _refusal(self, request: str, error: ResourceException) -> UserError:
        status = error.status_code
        if status == 401:
            return UserError(
                f"Proxmox at {self._endpoint} does not accept the token {self.token_id}\n"
                "  check its value and expiry under Datacenter > Permissions > API Tokens"
            )
        details = [f"{k}: {v}" for k, v in (error.errors or {}).items() if isinstance(v, str)]
        reason = " ".join(" ".join([error.content or "", *details]).split())
        vm_id = request.partition("/qemu/")[2].partition("/")[0]
        fix = _unlock_fix(reason, vm_id) or "fix that in Proxmox, then try again"
        if status == 403:
            fix = "okd-infra doctor prints the pveum line that grants what is missing"
        elif status in (595, 596):
            fix = "check that the host is up and has joined the Proxmox cluster"
        message = f"Proxmox refused {request}: {status} {reason}".replace(self._secret, "***")
        return Refused(message, fix, status)

    def _unreachable(self, error: requests.RequestException, *, is_upload: bool) -> UserError:
        causes: list[BaseException] = [error]
        while cause := _cause(causes[-1]):
            causes.append(cause)
        if untrusted := [c for c in causes if isinstance(c, ssl.SSLCertVerificationError)]:
            return Untrusted(
                f"the certificate of {self._endpoint} is not trusted: "
                f"{untrusted[0].verify_message}",
                _CERTIFICATE_FIXES.get(untrusted[0].verify_code, _TRUST_THE_CA),
            )
        reason = getattr(causes[-1], "strerror", None) or str(causes[-1])
        if is_upload:  # earlier requests have arrived, so the endpoint is right
            return _Interrupted(
                f"the upload to {self._endpoint} broke off: {reason}\n"
                "  Proxmox drops an upload that stalls for 5 s; try again over a more stable link"
            )
        # A host that drops packets would only make every retry wait as long again.
        kind = UserError if isinstance(error, requests.Timeout) else _Interrupted
        fix = "check proxmox.endpoint, and that this machine has a route to it"
        if (address := urlsplit(self._endpoint)).port == 8006:
            fix += f"; behind a reverse proxy, write https://{address.hostname}:443/"
        if isinstance(error, requests.exceptions.ProxyError):
            fix = "check HTTPS_PROXY, or add the host to NO_PROXY"
        return kind(f"Proxmox at {self._endpoint} does not answer: {reason}\n  {fix}")

    def _not_proxmox(self) -> UserError:
        return UserError(
            f"{self._endpoint} answers, but not as the Proxmox API does\n"
            "  check the host and port in proxmox.endpoint"
        )


def _cause(error: BaseException) -> BaseException | None:
    # Through a proxy, urllib3 keeps a failure of TLS only as an argument.
    wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
    return error.__cause__ or error.__context__ or next(wrapped, None)


def _unlock_fix(reason: str, vm_id: str) -> str | None:
    lock = re.search(r"VM is locked \((.+?)\)", reason)
    return lock and unlock_advice(lock[1], vm_id)


def unlock_advice(lock: str, vm_id: int | str) -> str:
    return f"wait for its {lock} task; if none is running, run on its host: qm unlock {vm_id}"


def _retried(attempt: Callable[[], Result], *, is_read: bool, is_repeatable: bool) -> Result:
    for pause in RETRY_PAUSES:
        try:
            return attempt()
        except Refused as refusal:
            # A change that did not get its lock did nothing. Any other may have taken effect.
            is_temporary = (refusal.status or 0) >= 500 and "does not exist" not in refusal.message
            if not (_LOCKED.search(refusal.message) or (is_read and is_temporary)):
                raise
        except _Interrupted:
            if not is_repeatable:
                raise
        time.sleep(pause)
    return attempt()
