"""Declares the helper's RPCs, each with its request and its result. Both travel as JSON.

Pulumi's state and the helper's timers store RPC names and requests, so their spelling must stay.
"""

from .addon_calls import *
from .addon_drift import *
from .addons import *
from .alerts import *
from .backups import *
from .base import *
from .certificates import *
from .draining import *
from .finishing import *
from .helper import *
from .installing import *
from .logins import *
from .maintenance import *
from .node_settings import *
from .observing import *
from .phases import *
from .recovery import *
from .releases import *
from .standby import *
