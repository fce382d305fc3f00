"""`python -m tests.testbed.providers DESCRIPTION ENGINE`: one plugin's process."""

import importlib
import json
import sys
from pathlib import Path

from .service import serve

description = json.loads(Path(sys.argv[1]).read_text())
engine_address = next(word for word in sys.argv[2:] if not word.startswith("-") and ":" in word)
plugin = importlib.import_module(f".{description['name']}", __package__)
serve(description, plugin.RESOURCES, engine_address)
