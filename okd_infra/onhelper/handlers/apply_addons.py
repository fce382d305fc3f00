"""Applies add-ons, certificates and logins in an update, and renews them from timers."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager

from .. import paths
from ..addons import (
    argo,
    certificates,
    installing,
    logins,
    nfs_driver,
    okderators,
    operators,
    trust,
)
from ..cluster import degradation, kube
from ..host import notes, published, state
from ..host.system import Failure, delete, locked, write_json
from ..protocol import (
    APPLY_ADDONS,
    COPY_CERTIFICATE,
    OFFLINE_CATALOGS,
    OKDERATORS,
    REMOVE_ADDONS,
    RENEW,
    SYNC_GROUPS,
    Addon,
    ApplyAddons,
    CopyCertificate,
    has_addons,
)


@APPLY_ADDONS.handled_by
def apply_addons(request: ApplyAddons) -> None:
    if has_addons(request):
        with degradation.failing_on_new_faults(kube.await_api(request["lab"])):
            converge(request)
    elif kube.client(request["lab"]).answers():  # a cluster that is down must not block other edits
        converge(request)
        degradation.clear_baseline()


@REMOVE_ADDONS.handled_by
def converge(request: ApplyAddons) -> None:
    api, lab, web = kube.await_api(request["lab"]), request["lab"], request["web"]
    wanted, login = request["certificates"], request["login"]
    state.write_kubeconfig(state.credentials())  # the file of 0.1.0 distrusts a new API certificate
    request["addons"] = [_with_live_facts(api, addon, request) for addon in request["addons"]]
    with _exclusively():
        last_login = last["login"] if (last := _last_request()) else None
        _save_for_timers({**request, "login": last_login})  # until the new login is tested
        pairs = certificates.renew(api, lab, wanted, web) if wanted else {}
        notes.write("certificates", None)
        providers = logins.prepare(api, login, last_login, lab["zone"], web)
        notes.write("login.ldap", None)
        _save_for_timers(request)
        _install(api, request)
        certificates.await_served(lab, pairs)
        certificates.remove_unused(api, lab, wanted)
        logins.apply_providers(api, providers)


def _with_live_facts(api: kube.Api, addon: Addon, request: ApplyAddons) -> Addon:
    """Completes an add-on with facts from the cluster and from the registries."""
    if addon["name"] == OKDERATORS:
        return okderators.with_existing_tag(api, addon, request)
    if addon["name"] == OFFLINE_CATALOGS and request.get("is_offline"):
        return operators.with_running_release(api, addon)
    return trust.with_public_roots(nfs_driver.with_possible_policy(api, addon))


def _install(api: kube.Api, request: ApplyAddons) -> None:
    access = request.get("argo")
    if argo.must_be_installed_first(api, access):
        addons = [argo.without_root(addon) for addon in request["addons"]]
        installing.converge(api, {**request, "addons": addons})
    argo.set_host_keys(api, access)
    installing.converge(api, request)
    argo.set_admins(api, access)


@RENEW.handled_by
def renew(_: None) -> None:
    with _exclusively():
        if (request := _last_request()) and (wanted := request["certificates"]):
            lab = request["lab"]
            try:
                pairs = certificates.renew(kube.await_api(lab), lab, wanted, request["web"])
                certificates.await_served(lab, pairs)
            except Failure as error:
                notes.write("certificates", f"the last renewal failed: {error}")
                raise
            notes.write("certificates", None)


@SYNC_GROUPS.handled_by
def sync_groups(_: None) -> None:
    with _exclusively():
        if (request := _last_request()) and (login := request["login"]) and login["ldap"]:
            logins.sync_groups(kube.await_api(request["lab"]), login, login["ldap"])


@COPY_CERTIFICATE.handled_by
def copy_certificate(request: CopyCertificate) -> None:
    published.copy_from_first_helper(request)


def _save_for_timers(request: ApplyAddons) -> None:
    if request["certificates"] or request["login"]:
        write_json(paths.FOR_TIMERS, {**request, "addons": []})
    else:
        delete(paths.FOR_TIMERS)


def _last_request() -> ApplyAddons | None:
    return json.loads(paths.FOR_TIMERS.read_text()) if paths.FOR_TIMERS.exists() else None


@contextmanager
def _exclusively() -> Iterator[None]:
    paths.JOBS.mkdir(mode=0o700, exist_ok=True)
    with locked("extras"):
        yield
