"""The views that code writes straight to the online store."""

import pytest

from featcost_plugin.usage.code import search_code
from tests.usage.test_code import CATALOG, write

HELPER = "def save(name, rows):\n    store.write_to_online_store(name, rows)"


@pytest.mark.parametrize(
    ("contents", "written"),
    [
        ({"job.py": 'read("orders_7d")\nstore.write_to_online_store("profile", rows)'}, ["job.py:2"]),
        ({"job.py": "store.write_to_online_store_async(\n feature_view_name='profile', df=r)"}, ["job.py:1"]),
        (
            {"job.py": 'VIEW = "profile"\nstore.write_to_online_store(df=r, feature_view_name=VIEW)'},
            ["job.py:2"],
        ),
        ({"io.py": HELPER, "job.py": 'save("profile", rows)'}, ["io.py:2"]),
        ({"io.py": HELPER + '\nsave("profile", rows)', "other.py": 'x = "orders_7d"'}, ["io.py:2"]),
        (
            {"job.sh": """curl $URL/write-to-online-store -d '{"feature_view_name": "profile"}'"""},
            ["job.sh:1"],
        ),
        ({"job.py": '# store.write_to_online_store("profile", rows)'}, None),
        ({"README.md": 'store.write_to_online_store("profile", rows)'}, None),
        ({"job.py": 'view("profile", write_to_online_store=True)'}, None),
        ({"job.py": 'store.write_to_offline_store("profile", rows)'}, None),
    ],
)
def test_a_write_is_traced_to_its_view_alone(tmp_path, contents, written):
    write(tmp_path, contents)
    assert search_code(tmp_path, CATALOG).online_writes == ({"profile": written} if written else {})
    assert not search_code(tmp_path, CATALOG, dismissed=written or ()).online_writes
