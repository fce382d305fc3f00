"""A stand-in for `openshift-install`, after openshift/installer.

It is shipped as a zipapp and runs on the helper, so it may import only this package, the
standard library and PyYAML.
"""
