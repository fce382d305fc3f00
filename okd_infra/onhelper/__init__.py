"""The program that runs on the helper, for Python 3.9 and with relative imports only.

It uses the distribution's `cryptography` (36 or later), `urllib3` (1.26) and PyYAML (5.4), which
the handler `setup` installs. So the handlers `probe`, `configure`, `setup`, `credentials`, `files`
and `remove` must import none of these libraries.

The modules beside this one are pure, and are the only ones that the workstation imports. The
packages import one way: handlers, nodes, addons, cluster, boot, host.
"""
