"""The asset directory: inputs are consumed, state persists (pkg/asset/store)."""

import json
import shutil

import yaml

from .log import BAD_INSTALL_CONFIG, Fatal

STATE = ".openshift_install_state.json"


def refuse(errors, asset, file, exit_code=1):
    if errors:
        listed = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
        raise Fatal(f'failed to load asset "{asset}": invalid "{file}" file: {listed}', exit_code)


class Store:
    def __init__(self, directory, log):
        self.directory = directory.resolve()
        self.log = log
        path = self.directory / STATE
        self.state = json.loads(path.read_text()) if path.exists() else {}

    def load(self, name, exit_code=1):
        """The mapping in a YAML file, or None if there is no such file."""
        try:
            document = yaml.safe_load((self.directory / name).read_text())
        except FileNotFoundError:
            return None
        except yaml.YAMLError as error:
            raise Fatal(f"failed to unmarshal {name}: {error}", exit_code) from error
        if not isinstance(document, dict):
            raise Fatal(f"failed to unmarshal {name}: not a mapping", exit_code)
        return document

    def load_install_config(self, agent):
        from .assets import new_state
        from .install_config import validate_install_config, with_defaults

        name = "install-config.yaml"
        if (config := self.load(name, BAD_INSTALL_CONFIG)) is not None:
            refuse(
                validate_install_config(config, agent), "Install Config", name, BAD_INSTALL_CONFIG
            )
            # A used directory keeps its old certificates, however new the install-config is.
            config = with_defaults(config)
            self.state = (self.state or new_state(config)) | {"installConfig": config}
            self.state.pop("manifests", None)
        elif not self.state:
            raise Fatal('failed to generate asset "Install Config": failed UserInput: EOF')
        return self.state["installConfig"]

    def read_manifests(self, *folders):
        found = {}
        for folder in folders:
            for path in sorted((self.directory / folder).glob("*")):
                if path.suffix in (".yaml", ".yml", ".json"):
                    try:
                        list(yaml.safe_load_all(text := path.read_text()))
                    except yaml.YAMLError as error:
                        raise Fatal(f"failed to parse {folder}/{path.name}: {error}") from error
                    found[f"{folder}/{path.name}"] = text
        return found

    def write(self, files, mode=0o640):
        for name, content in files.items():
            path = self.directory / name
            path.parent.mkdir(mode=0o750, exist_ok=True)
            path.touch(mode)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def consume(self, assets):
        """Save the state, then remove the files and folders that it has taken in."""
        self.write({STATE: json.dumps(self.state)})
        for name, asset in assets.items():
            if (path := self.directory / name).exists():
                self.log("info", f"Consuming {asset} from target directory")
                shutil.rmtree(path) if path.is_dir() else path.unlink()
