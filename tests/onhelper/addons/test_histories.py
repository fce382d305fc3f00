"""Generated histories of add-on edits: rename, move, split, merge, change of form, removal."""

import random

import pytest

from okd_infra.onhelper.host.system import Failure
from tests.onhelper.addons.bed import claim, config_map, custom, owned_by

FORMS = "folder", "kustomization", "chart"
EDITS = "rename", "move", "split", "merge", "reform", "remove", "drop", "add", "consent", "version"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 9))]


class History:
    """`addons` has each add-on's form, consent and objects' names. All are in one namespace."""

    def __init__(self, bed, seed):
        self.bed, self.random, self.namespace = bed, random.Random(seed), f"history-{seed}"
        self.addons, self.objects, self.uids, self.charts, self._count = {}, {}, {}, {}, 0
        for _ in range(3):
            self._new_addon({self._new_object(kind) for kind in (claim, custom, config_map)})

    def edit(self, how):
        choose = self.random.choice
        if not self.addons:
            self._new_addon({self._new_object(claim)})
        addon, other = (self.addons[choose(sorted(self.addons))] for _ in "12")
        some = choose(sorted(addon["has"]))
        if how in ("move", "split", "drop"):
            addon["has"] -= {some}
        match how:
            case "rename":
                self._new_addon(addon["has"], addon["form"], addon["consent"])
                addon["has"] = set()
            case "move":
                other["has"] |= {some}
            case "split":
                self._new_addon({some})
            case "merge" if other is not addon:
                other["has"], addon["has"] = other["has"] | addon["has"], set()
            case "reform":
                addon["form"] = choose([form for form in FORMS if form != addon["form"]])
            case "remove":
                addon["has"] = set()
            case "add":
                addon["has"] |= {self._new_object(choose([claim, custom, config_map]))}
            case "consent":
                addon["consent"] = True
            case "version":
                for each in (e for e in self.objects.values() if e["kind"] == "Database"):
                    each["apiVersion"] = f"db.example/{choose(['v1', 'v2'])}"
        self.addons = {name: each for name, each in self.addons.items() if each["has"]}

    def up(self):
        self.bed.up(**{name: self._settings(name, each) for name, each in self.addons.items()})
        for name in self.wanted - self.uids.keys():
            found = self.bed.live(self.objects[name], self.namespace)
            self.uids[name] = found["metadata"]["uid"]
            if found["kind"] == "Database":  # as its operator would
                self.bed.api.create(
                    claim(f"of-{name}", self.namespace, ownerReferences=owned_by(found))
                )

    @property
    def wanted(self):
        return {name for addon in self.addons.values() for name in addon["has"]}

    def is_whole(self, name):
        found = self.bed.live(self.objects[name], self.namespace)
        if found and found["kind"] == "Database":
            assert self.bed.live(claim(f"of-{name}"), self.namespace)
        return bool(found) and found["metadata"]["uid"] == self.uids[name]

    def _settings(self, name, addon):
        objects = [self.objects[each] for each in sorted(addon["has"])]
        if addon["form"] == "chart":
            if (key := repr(objects)) not in self.charts:  # else it would be a new version
                self.charts[key] = self.bed.chart(f"chart{len(self.charts)}", *objects)
            source = self.charts[key]
        else:
            listed = f"resources: {[f'{number:04}.yaml' for number in range(len(objects))]}"
            files = {"kustomization.yaml": listed} if addon["form"] == "kustomization" else {}
            source = self.bed.folder(name, *objects, files=files)
        return source | {"namespace": self.namespace, "deleteData": addon["consent"]}

    def _new_addon(self, has, form=None, consent=False):
        self._count += 1
        form = form or self.random.choice(FORMS)
        self.addons[f"addon-{self._count}"] = {"form": form, "consent": consent, "has": has}

    def _new_object(self, kind):
        name = f"object-{len(self.objects)}"
        self.objects[name] = kind(name)
        return name


@pytest.mark.parametrize("seed", SEEDS)
def test_no_edit_loses_what_is_wanted_or_any_data_without_consent(bed, seed):
    history = History(bed, seed)
    history.up()
    last_addon, may_go = {}, set()
    for how in history.random.sample(EDITS * (3 if seed else 1), k=30 if seed else 10):
        before = {
            name: addon | {"has": set(addon["has"])} for name, addon in history.addons.items()
        }
        last_addon |= {name: addon for addon in history.addons.values() for name in addon["has"]}
        history.edit(how)
        print(how, history.addons)
        try:
            history.up()
        except Failure as error:
            assert "would start without the data of" in str(error)
            history.addons = before
            history.up()
        may_go = {name for name, addon in last_addon.items() if addon["consent"]} | may_go
        may_go -= history.wanted
        for name in history.uids:
            is_data = history.objects[name]["kind"] != "ConfigMap"
            must_be = name in history.wanted or (is_data and name not in may_go)
            assert history.is_whole(name) is must_be, (how, name)
