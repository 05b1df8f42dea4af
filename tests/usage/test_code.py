"""Readers in code: what is found, in which files, and whose it is."""

import json
import subprocess
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.config import Config
from featcost_plugin.config.names import unknown_names
from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.code_readers import with_code_readers
from featcost_plugin.registry.catalog import Catalog, Consumer, Variable, View, inputs_from_refs
from featcost_plugin.usage.code import search_code
from tests.runs import report

COLUMNS = {"orders_7d": ["n", "spend"], "orders_30d": ["n", "spend"], "profile": ["age", "city", "left"]}
OWN = ["orders_7d:n", "orders_30d:n", "profile:age"]
CATALOG = Catalog(
    "shop",
    {name: View(name, columns=dict.fromkeys(columns, "Int64")) for name, columns in COLUMNS.items()},
    (Consumer("feature service", "churn_v1", inputs_from_refs(OWN)),),
    view_variables={"profile": Variable("definitions.py", "profile_fv")},
)
PROFILE = "profile:age profile:city profile:left"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())


def readers(repo, files=None, leaving=(), model=None, **settings):
    write(repo, files or {})
    model = {"features": OWN, "labels": "l.csv", "target": "left", **(model or {})}
    project = Project(repo, None, CATALOG, Config(models={"m": model}, **settings))
    catalog = with_code_readers(project, leaving).catalog
    return {
        str(each): " ".join(sorted(map(str, each.features))) for each in catalog.consumers if each.is_code
    }


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def notebook(*cells):
    outputs = [{"output_type": "stream", "text": ["['profile:left']"]}]
    cells = [{"cell_type": kind, "outputs": outputs, "source": text.splitlines(True)} for kind, text in cells]
    return json.dumps({"cells": cells}, indent=1)


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ('get(features=["profile:age", "other:x"])', "profile:age"),
        ('V = "profile"\nF = [f"{V}:age", V + ":city"]', "profile:age profile:city"),
        (
            'F = ["%s:%s" % ("profile", "age"), "{}:{c}".format("profile", c="city")]',
            "profile:age profile:city",
        ),
        ('F = [":".join(["profile", "age"])]', "profile:age"),
        ('F = [f"orders_{d}d:spend" for d in (7, 30)]', "orders_30d:spend orders_7d:spend"),
        ('def f(d): return f"orders_{d}d:spend"', "orders_30d:spend orders_7d:spend"),
        ('F = [f"profile:{c}" for c in load()]', PROFILE),
        ('F = [f"{v}:{c}" for v, cs in {"profile": ["city"]}.items() for c in cs]', "profile:city"),
        ('def refs(v, cs): return [f"{v}:{c}" for c in cs]\nrefs("profile", ["age"])', PROFILE),
        ('v = "profile"\nif x: v = "nothing"\nget([f"{v}:city"])', "profile:city"),
        ('store.get_feature_view(name="profile")', PROFILE),
        ('from definitions import profile_fv as p\nF = [f"{p.name}:{f.name}" for f in p.features]', PROFILE),
        ('F = "profile:age,profile:city".split(",")', "profile:age profile:city"),
        ('get(["profile@latest:age"])', "profile:age"),
        ('class M:\n  V = "profile"\n  def f(self): return [self.V + ":age"]', "profile:age"),
        ('print "old"  # profile:city\nF = ["profile:age"]', "profile:age"),
        ('x = "profile:age  "\n' + "x = x + x\n" * 60, "profile:age"),
        ('"""Reads profile:age."""\n# profile:city\ndef f():\n  "profile:left"', ""),
        ('F = ["profile:8080", "user_profile:age", "profile:ages", "profile: age", f"{host}:{port}"[0]]', ""),
        ('store.materialize(feature_views=["profile"]); connect(f"{host}:{port}")', ""),
    ],
)
def test_python(tmp_path, code, read):
    assert sorted({*" ".join(readers(tmp_path, {"a.py": code}).values()).split()}) == read.split()


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.py", 'F = [\n  "other:x",\n  "profile:age",\n]', 3),
        ("a.yml", "# profile:city\nx: !Ref y\n---\nf: &f [profile:age]\ng: *f", 4),
        ("helm.yaml", "{{- if .Values.on }}\n# profile:city\nf:\n  - profile:age\n{{- end }}", 4),
        ("a.json", '{\n\t"features": [\n\t\t"profile:age"]}', 3),
        ("a.sql", "-- profile:city\n/* profile:left\n*/ select get('--', 'profile:age')", 3),
        ("a.go", '// profile:city\nf := []string{"profile:age"}', 2),
        ("a.sh", """# profile:city\ncurl -d '{"features": ["profile:age"]}'""", 2),
        ("a.txt", "We dropped profile:city today\nprofile:age", 2),
    ],
)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_format_gives_the_line(tmp_path, name, text, line, encoding, newline):
    files = {name: text.replace("\n", newline).encode(encoding)}
    assert readers(tmp_path, files) == {f"code {name}:{line}": "profile:age"}


def test_a_notebook_counts_for_its_code_only(tmp_path):
    text = notebook(
        ("markdown", "We use profile:city"),
        ("code", '%pip install feast\nV = "profile"\nif V:\n    !ls'),
        ("code", '%%time\n%time df = get([\n    f"{V}:age"])'),
        ("code", "%%bash\nfeast get -f orders_7d:spend # profile:city"),
    )
    lines = {word: n for n, line in enumerate(text.splitlines(), 1) for word in ("{V}", "-f") if word in line}
    assert readers(tmp_path, {"a.ipynb": text}) == {
        f"code a.ipynb:{lines['{V}']}": "profile:age",
        f"code a.ipynb:{lines['-f']}": "orders_7d:spend",
    }


def test_a_view_named_in_settings_counts_where_code_builds_references_for_any_view(tmp_path):
    assert readers(tmp_path, {"c.yaml": "view: profile"}) == {}
    code = """store.get_online_features([f"{c['view']}:{name}" for name in c["columns"]])"""
    assert readers(tmp_path, {"a.py": code}) == {"code c.yaml:1": PROFILE}


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ("store.get_feature_view(p.name)", {}),
        ('store.get_online_features([f"{p.name}:{f.name}" for f in p.features])', {}),
        ('store.get_online_features([f"{p.name_to_use()}:{f.name}" for f in p.features])', {}),
        ("store.get_feature_view(other.name)", {"code job.py:1": PROFILE}),
    ],
)
def test_a_loop_over_a_services_views_reads_no_other_view(tmp_path, reading, expected):
    code = f"for p in store.get_feature_service(name).feature_view_projections:\n    {reading}"
    assert readers(tmp_path, {"job.py": 'save("profile")', "train.py": code}) == expected


@pytest.mark.parametrize(
    "imports",
    [
        "from app.names import VIEW, COLUMNS",
        "from . import names\nVIEW, COLUMNS = names.VIEW, names.COLUMNS",
        "import app.names as n\nfrom .names import VIEW\nCOLUMNS = n.COLUMNS",
    ],
)
def test_constants_are_followed_into_other_modules(tmp_path, imports):
    files = {
        "app/__init__.py": 'from app.names import VIEW\nCOLUMNS = ["age", "city"]',
        "app/names.py": 'from app import COLUMNS as C\nVIEW, COLUMNS = "profile", C',
        "app/serve.py": f'{imports}\nstore.get_online_features([f"{{VIEW}}:{{c}}" for c in COLUMNS])',
    }
    write(tmp_path, files)
    (listed,) = search_code(tmp_path, CATALOG).lists
    assert (listed.file, listed.features) == (
        "app/serve.py",
        ["profile:age", "profile:city"],
    ) and listed.is_exact


def test_a_module_that_two_files_may_be_is_not_guessed(tmp_path):
    files = {"a/names.py": 'V = "profile"', "b/names.py": 'V = "orders_7d"'}
    code = 'from names import V\nstore.get_online_features([f"{V}:{c}" for c in columns])'
    assert list(readers(tmp_path, {**files, "a/serve.py": code})) == [
        "code a/names.py:1",
        "code b/names.py:1",
    ]


def test_nothing_is_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w'); F = ['profile:age']"
    tagged = f"x: !!python/object/apply:os.mkdir [{tmp_path / 'ran'}]\nf: profile:age"
    assert len(readers(tmp_path, {"a.py": code, "a.yaml": tagged})) == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "code",
    [
        f"F = {OWN[::-1]}\nget(F)\nnames = [f.split(':')[1] for f in F]\nfor f in F: print(f, f'- {{f}}')",
        f"get({[*OWN, 'profile:left']})",
        f"A = {OWN[:1]}\nB = {OWN[1:]}\nget(A + B)\nget([*A, *B])",
        f"F = []\nfor d in 7, 30:\n  F.append(f'orders_{{d}}d:n')\nF += {OWN[2:]}\nget(F)",
        f"print 'old'\nF = {OWN}",
        'store.get_feature_service("churn_v1")',
    ],
)
def test_a_models_own_list_blocks_nothing(tmp_path, code):
    assert readers(tmp_path, {"a.py": code}) == {}
    assert readers(tmp_path, model={"features": None, "feature_service": "churn_v1"}) == {}


@pytest.mark.parametrize(
    "code",
    [
        f"get({OWN[:2]})",
        f"get({[*OWN, 'profile:city']})",
        f"get({OWN} + more)",
        f"F = {OWN}\nget(F[:2])",
        f"F = {OWN}\nget([f for f in F if keep(f)])",
        f"F = {OWN}\nF.remove(x)\nget(F)",
        f"A = {OWN[:1]}\nget(A)\nget(A + {OWN[1:]})",
        f"A = {OWN[:1]}\nif x: A += {OWN[1:]}\nget(A)",
        f"M = dict(a={OWN}, b={OWN[:1]})",
        f"M = {{'a': {OWN[:1]}, 'b': {OWN[1:]}}}",
        f"get({OWN}); get('orders_7d:n'.split())",
    ],
)
def test_a_list_that_may_be_another_models_blocks(tmp_path, code):
    assert "orders_7d:n" in " ".join(readers(tmp_path, {"a.py": code}).values())


def test_a_part_of_a_models_list_blocks_once_another_module_uses_it(tmp_path):
    assert readers(tmp_path, {"a.py": f"BASE = {OWN[:1]}\nALL = BASE + {OWN[1:]}"}) == {}
    assert readers(tmp_path, {"b.py": "from a import BASE"}) == {"code a.py:1": "orders_7d:n"}


def test_left_out_columns_and_versions(tmp_path):
    model = {"features": [*OWN, "profile:city"], "leave_out": ["profile:city"]}
    assert readers(tmp_path, {"a.py": f"A = {OWN}\nB = {model['features']}"}, model=model) == {}
    write(tmp_path, {"a.py": "F = ['profile@v2:dropped']"})
    assert search_code(tmp_path, CATALOG).lists[0].features == ["profile@v2:dropped"]


def test_old_and_new_lists_during_a_retirement(tmp_path):
    files = {"old.py": f"F = {OWN}", "new.py": f"F = {OWN[1:]}"}
    assert readers(tmp_path, files, leaving=["orders_7d"]) == {}
    moved = readers(tmp_path, leaving=["orders_7d"], model={"features": OWN[1:]})
    assert moved == {"model code old.py:1": "orders_7d:n"}
    assert list(readers(tmp_path)) == ["code new.py:1"]


def test_the_definitions_and_featcosts_own_files_block_nothing(tmp_path):
    files = {
        "definitions.py": 'F = [fv, "profile:city"]\nFeatureService("churn_v1", [*F, "profile:age"])',
        "out/any.json": report(profile="keep", more={"checked": ["profile:age"]}).model_dump_json(),
        **dict.fromkeys(["featcost.yaml", "featcost_tags.json", ".featcost/a.json"], '["profile:age"]'),
        **dict.fromkeys(["report.md", "report.html", "next.patch"], "profile:age"),
    }
    assert readers(tmp_path, files) == {}
    write(tmp_path, {"app.py": '\nstore.get_feature_service("churn_v1")'})
    assert search_code(tmp_path, CATALOG).services == {"churn_v1": ["app.py:2"]}
    assert list(readers(tmp_path, {"definitions.py": "SERVED = ['profile:age']"})) == [
        "code definitions.py:1"
    ]


def test_which_files_are_searched(tmp_path):
    top, code = tmp_path / "top", "F = ['profile:age']"
    found = ["top/repo/a.py", "top/tests/é b.py", "top/clone/c.py", "top/tracked/d.py"]
    passed = ["top/build/e.py", "top/env/lib/site-packages/f.py", "top/node_modules/g.json", "else/h.py"]
    write(tmp_path, dict.fromkeys([*found, *passed, "top/gone.py"], code))
    write(top, {"blob.json": bytes(range(256)) * 99, ".gitignore": "build/\ntracked/\nrepo/"})
    (top / "loop").symlink_to(top)
    (top / "dangling.py").symlink_to("nowhere")
    assert list(readers(top / "repo")) == ["code a.py:1"]  # With no git, the repo's own folder.
    git(top, "init")
    git(top / "clone", "init")
    git(top, "add", "-f", "tracked", "gone.py")
    (top / "gone.py").unlink()
    names = {"code a.py:1", "code ../tests/é b.py:1", "code ../clone/c.py:1", "code ../tracked/d.py:1"}
    assert readers(top / "repo").keys() == names
    more = readers(top / "repo", readers=["../build", "../../else/h.py"])
    assert more.keys() - names == {"code ../build/e.py:1", "code ../../else/h.py:1"}
    write(top, {".featcostignore": "# Fixtures\ntests/\n**/c.py\n"})
    assert readers(top / "repo").keys() == {"code a.py:1", "code ../tracked/d.py:1"}
    with pytest.raises(FeatcostError, match=r"readers: there is no .*typo"):
        readers(top / "repo", readers=["../typo"])


def test_a_huge_file_is_searched_to_its_end(tmp_path):
    text = '{"rows": [\n' + '"some text",\n' * 100_000 + '"profile:age"]}'
    assert readers(tmp_path, {"a.json": text}) == {"code a.json:100002": "profile:age"}


@pytest.mark.parametrize(
    ("entry", "left"),
    [("old/a.py:1", 2), ("./old/a.py", 1), ("old/", 1), ("**/a.py", 1), ("*.py", 0), ("none/*", 3)],
)
def test_dismissing(tmp_path, entry, left):
    files = {"old/a.py": "A = ['profile:age']\nB = ['profile:city']", "older.py": "A = ['profile:age']"}
    assert len(readers(tmp_path, files, ignore_consumers=[entry])) == left
    assert not list(unknown_names(Config(ignore_consumers=[entry]), CATALOG))


def test_a_list_is_cited_once_for_a_view_and_a_line_dismisses_only_itself(tmp_path):
    files = {"a.yaml": "- profile:age\n- profile:city"}
    assert readers(tmp_path, files) == {"code a.yaml:1": "profile:age profile:city"}
    assert readers(tmp_path, ignore_consumers=["a.yaml:1"]) == {"code a.yaml:2": "profile:city"}


def test_a_services_name_dismisses_no_folder(tmp_path):
    assert readers(tmp_path, {"churn_v1/a.py": "A = ['profile:age']"}, ignore_consumers=["churn_v1"])


@given(
    st.lists(st.sampled_from([*OWN, "profile:city"]), min_size=1, unique=True), st.integers(0, 4), st.data()
)
def test_only_the_models_exact_list_is_its_own(tmp_path_factory, features, cut, data):
    name, text = data.draw(
        st.sampled_from(
            [
                ("a.py", f"A = {features[:cut]}\nget(A + {features[cut:]})"),
                ("a.json", json.dumps({"features": features}, indent=1)),
                ("a.yaml", "f:\n" + "".join(f"- {each}\n" for each in features)),
                ("a.toml", f"features = {features}"),
                ("a.ipynb", notebook(("code", f"A = {features[:cut]}"), ("code", f"A += {features[cut:]}"))),
            ]
        )
    )
    found = {*" ".join(readers(tmp_path_factory.mktemp("code"), {name: text}).values()).split()}
    assert found == (set() if {*features} == {*OWN} else {*features})


@given(
    st.text("[]{}()'\":,\n\r\f #%!=ab\0\x85\u2028"), st.sampled_from(["py", "ipynb", "yaml", "json", "sql"])
)
def test_no_damage_after_a_reference_hides_it(tmp_path_factory, junk, suffix):
    assert readers(tmp_path_factory.mktemp("code"), {f"a.{suffix}": f'["profile:age"]\n{junk}'.encode()})
