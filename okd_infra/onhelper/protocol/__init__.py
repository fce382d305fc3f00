"""The helper's verbs, each with its request and its result. Both travel as JSON.

Names and results are kept in Pulumi's state. Until its next update a helper has an earlier
program, so a verb of the okd-infra command must understand that one too.
"""

from .addons import *
from .backups import *
from .base import *
from .certificates import *
from .draining import *
from .extras import *
from .finishing import *
from .helper import *
from .installing import *
from .logins import *
from .maintenance import *
from .observing import *
from .phases import *
from .recovery import *
from .releases import *
