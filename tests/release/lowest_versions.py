"""Run only by `make test-lowest`, whose other tests then prove the declared bounds themselves."""

from importlib import metadata

from packaging.version import Version

from tests.support.requirements import applies, declared


def test_each_library_is_installed_at_its_lower_bound():
    wanted = {
        each.name: [Version(one.version) for one in each.specifier if one.operator in (">=", "~=")]
        for each in filter(applies, declared())
    }
    assert {name: [Version(metadata.version(name))] for name in wanted} == wanted
