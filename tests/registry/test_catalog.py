"""The catalog reads references as Feast does."""

import pytest

from featcost_plugin.registry.catalog import inputs_from_refs


@pytest.mark.parametrize(("tag", "version"), [("@v2", 2), ("@V2", 2), ("@latest", None), ("", None)])
def test_a_pinned_version_is_read_in_either_letter_case(tag, version):
    [read] = inputs_from_refs([f"profile{tag}:age"])
    assert (read.view, read.columns, read.version) == ("profile", ("age",), version)
