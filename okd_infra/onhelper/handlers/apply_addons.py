"""Applies add-ons, certificates and logins in an update, and renews them from timers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..addons import (
    argo,
    certificates,
    for_timers,
    installing,
    logins,
    nfs_driver,
    okderators,
    operators,
    trust,
)
from ..cluster import degradation, kube, peer
from ..host import notes, state
from ..host.system import Failure, locked
from ..protocol import (
    APPLY_ADDONS,
    OFFLINE_CATALOGS,
    OKDERATORS,
    REMOVE_ADDONS,
    RENEW,
    SYNC_GROUPS,
    Addon,
    ApplyAddons,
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
    with locked("extras"), peer.exclusively():
        last_login = last["login"] if (last := for_timers.load()) else None
        for_timers.save(api, {**request, "login": last_login})  # until the new login is tested
        pairs = certificates.renew(api, lab, wanted, web) if wanted else {}
        notes.write("certificates", None)
        providers = logins.prepare(api, login, last_login, lab["zone"], web)
        notes.write("login.ldap", None)
        for_timers.save(api, request)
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
    with _timer_job("certificates", "the last renewal failed: ") as request:
        if request and (wanted := request["certificates"]):
            api, lab = kube.await_api(request["lab"]), request["lab"]
            for_timers.refuse_if_outdated(api)
            certificates.await_served(lab, certificates.renew(api, lab, wanted, request["web"]))


@SYNC_GROUPS.handled_by
def sync_groups(_: None) -> None:
    with _timer_job("login.ldap") as request:
        if request and (login := request["login"]) and login["ldap"]:
            for_timers.refuse_if_outdated(api := kube.await_api(request["lab"]))
            logins.sync_groups(api, login, login["ldap"])


@contextmanager
def _timer_job(setting: str, prefix: str = "") -> Iterator[ApplyAddons | None]:
    """Yields the settings, or None if the other helper has the job. Notes a failure for status."""
    with locked("extras"), peer.job() as is_ours:
        try:
            yield for_timers.load() if is_ours else None
        except Failure as error:
            notes.write(setting, prefix + str(error).removeprefix(f"{setting}: "))
            raise
        notes.write(setting, None)
