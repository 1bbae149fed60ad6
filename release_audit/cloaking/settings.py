"""The keys of [release] that cloaking takes."""

from release_audit.settings import Release


class Cloaking(Release):
    pass
