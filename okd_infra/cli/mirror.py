"""The `mirror` command. Like `check`, it needs no secret, no Pulumi and no helper."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from okd_infra.cli.interviews.questions import parsed
from okd_infra.cli.offline import checked_plan, read_stack
from okd_infra.cli.options import ClusterOption, ConfigFileOption, JsonOption, StackOption
from okd_infra.config import values
from okd_infra.config.stackfile import Document
from okd_infra.errors import UserError, counted, set_command
from okd_infra.operations import oc_mirror
from okd_infra.operations.mirror import Mirror, Outcome, writing_to
from okd_infra.operations.table import table
from okd_infra.plan import Plan
from okd_infra.render import image_set, mirror_files
from okd_infra.render.downloads import Download
from okd_infra.render.files import as_yaml


def mirror(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to fill.")] = None,
    only_lists: Annotated[
        bool, typer.Option("--list", "--dry-run", help="List it all, and fetch nothing.")
    ] = False,
    release: Annotated[
        str | None, typer.Option(help="For an upgrade to this release. Default: cluster.version.")
    ] = None,
    stack: StackOption = None,
    config_file: ConfigFileOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch every file that the stack downloads, and write oc-mirror's configuration."""
    if not (out or only_lists):
        raise UserError("mirror needs a folder\n  add --out DIR, or --list to fetch nothing")
    document, history = read_stack(stack, config_file, cluster)
    if release is not None:
        document = _with_version(document, parsed("--release", release, values.version))
    plan = checked_plan(document, history)
    if out and not only_lists:
        with writing_to(out):
            _fill(plan, out, as_json)
    else:
        _list(plan, Mirror(plan, out) if out else None, as_json)


def _with_version(document: Document, version: str) -> Document:
    if not isinstance(cluster := document.values.get("cluster"), dict):
        return document  # loading it names that mistake
    return replace(document, values={**document.values, "cluster": cluster | {"version": version}})


def _list(plan: Plan, filled: Mirror | None, as_json: bool) -> None:
    """A folder that was filled before adds what only the release's own files can tell."""
    streams = filled.streams() if filled else []
    wanted, notes = mirror_files.every(plan, streams), list(_notes(plan))
    config = oc_mirror.preview(plan, filled.release_image() if filled else None)
    if not streams:
        notes.insert(0, f"the installer names more files: {mirror_files.unnamed_images(plan)}")
    if as_json:
        listed = [{"path": each.path, "origin": each.origin} for each in wanted]
        print(json.dumps({"files": listed, "imageSet": config, "notes": notes}, indent=2))
        return
    print(table([("FILE", "FROM"), *((each.path, each.origin) for each in wanted)]))
    print(f"\n# {oc_mirror.config_path(plan)}\n{as_yaml(config)}")
    for note in notes:
        print(f"note: {note}")


def _fill(plan: Plan, folder: Path, as_json: bool) -> None:
    filled, outcomes = Mirror(plan, folder), []
    for outcome in filled.fill(_announce):
        outcomes.append(outcome)
        if not as_json:
            print(_as_text(outcome))
    problems, config, commands = [], None, []
    if failed := [each for each in outcomes if each.status == "failed"]:
        problems.append(
            f"{counted(len(failed), 'file')} of {len(outcomes)} could not be fetched\n"
            "  run this again; it keeps what is done"
        )
    if (image := filled.release_image()) and (signed := filled.signed_digests()) is not None:
        try:
            config = oc_mirror.configuration(plan, image)
            oc_mirror.write(config, folder / oc_mirror.config_path(plan))
            is_signed = image.partition("@")[2] in signed
            commands = list(oc_mirror.commands(plan, folder, is_signed=is_signed))
        except UserError as error:
            problems.append(f"oc-mirror's configuration was not written: {error}")
    notes = list(_notes(plan))
    if filled.signed_digests() == []:
        notes.append("upstream has not signed this release, so an upgrade to it needs --force")
    if as_json:
        report = {"files": list(map(_as_json, outcomes)), "imageSet": config, "notes": notes}
        print(json.dumps(report | {"commands": commands}, indent=2))
    elif commands:
        print("\nCopy the images with:", *(f"  {line}" for line in commands), sep="\n")
        print("".join(f"\nnote: {note}" for note in notes))
    if problems:
        raise UserError("\n".join(problems))


def _announce(download: Download) -> None:
    if sys.stderr.isatty():
        print(f"fetching {download.path}", end="\r", file=sys.stderr, flush=True)


def _as_text(outcome: Outcome) -> str:
    lines = [f"{outcome.status:<8} {outcome.download.path}", outcome.note, outcome.fix]
    return f"\n{'':11}".join(filter(None, lines))


def _as_json(outcome: Outcome) -> dict[str, Any]:
    download, status, note, _ = outcome
    return {"path": download.path, "origin": download.origin, "status": status, "note": note}


def _notes(plan: Plan) -> Iterator[str]:
    yield from image_set.gaps(plan)
    yield f"helper.packageMirror must have at least {', '.join(mirror_files.packages(plan))}"
    cluster = plan.settings.cluster
    lines = [] if cluster.download_mirror else [f"{set_command('cluster', 'downloadMirror')} URL"]
    if not cluster.offline:
        lines.append(f"{set_command('cluster', 'offline', 'registry')} REGISTRY")
        yield "\n  ".join(["the stack still uses the internet, until you run:", *lines])
