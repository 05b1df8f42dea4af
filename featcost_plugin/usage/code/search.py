"""Search every text file of a tree for the features, views and services that it names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from featcost_plugin.registry.catalog import Catalog, SkipReason
from featcost_plugin.usage.code.files import Tree
from featcost_plugin.usage.code.formats import is_doc, is_featcosts_own, read_strings
from featcost_plugin.usage.code.modules import Modules
from featcost_plugin.usage.code.references import Reference, references_in, services_in
from featcost_plugin.usage.code.strings import GAP, Strings, with_gaps
from featcost_plugin.usage.code.text import LISTING, RETRIEVAL
from featcost_plugin.usage.code.writers import ONLINE_WRITE, OnlineWrite, online_writes_in, written_views

_USES_FEAST = (
    rf"{RETRIEVAL}|{LISTING}|(?i:[gs]et_?\w*(?:feature|label)_?(?:view|service)|view_?name:)|FeatureService\("
)
_ABOUT_FEATURES = re.compile(r"(?i:feast|feature|fv|(?<![a-z])view)|View")
_BUILDER = r"(?i:view|fv|feat|\bfor\b)"  # On a line that joins two unknowns, the sign of a reference.
_ANY_VIEW = re.compile(rf"(?:^|[\s\"'`=]){GAP}+(@[\w{GAP}]+)?:{GAP}+(?:$|[\s\"'`,])")
_ADDRESS = re.compile(r"(?i)host|port\b|addr|passw|secret|token|image|\btag\b")  # Also made of two unknowns.
_TAKES_STEM = re.compile(r"(?i)\.stem\b|splitext|removesuffix|basename|\.r?(?:split|partition)\([\"']\.")
_WORD = re.compile(r"(?<![\w:-])[\w-]++(?!:\w)")
_WHOLE_STRING = re.compile(r"(?:^|[\"'`=,]|: |--\S*view\S* )([\w.-]+)(?=$|[\"'`,]| --)")


@dataclass(frozen=True)
class FeatureList:
    """References that stand together in code, or a lone one."""

    file: str  # relative to the repo
    references: tuple[Reference, ...]
    name: str = ""
    is_list: bool = True
    is_exact: bool = True  # False where the code may read fewer of these, or others as well

    @property
    def features(self) -> list[str]:
        """The distinct references, as `featcost.yaml` and Feast take them."""
        return list(dict.fromkeys(map(str, self.references)))


@dataclass(frozen=True)
class SearchResult:
    """What the search found. A place is a `file:line`, relative to the repo."""

    lists: list[FeatureList]
    services: dict[str, list[str]]
    """The places outside docs and comments that name each service."""
    mentions: dict[str, list[str]]
    """The first place in each file that names a view in any way. Code comes before docs."""
    skipped: dict[SkipReason, list[str]]
    online_writes: dict[str, list[str]]
    """The places that may write each view straight to the online store."""


def search_code(
    repo: Path, catalog: Catalog, readers: Iterable[Path] = (), dismissed: Collection[str] = ()
) -> SearchResult:
    """Search the work tree and `readers`, but not the paths, globs and `file:line`s in `dismissed`."""
    tree = Tree(repo, readers, dismissed)
    search = _Search(repo, tree, catalog)
    unparsed = []  # The code that only holds a view's name, which is not worth parsing by itself.
    for file, text, (has_name, has_joint, may_read) in tree.matching(tree.files, *_patterns(catalog)):
        if is_featcosts_own(file, text):
            continue
        is_code = not is_doc(file, text)
        if has_name:
            search.note_mentions(file, text, is_code)
        if is_code and (may_read or (has_name and has_joint)):
            search.parse(file, text)
        elif is_code and has_name:
            unparsed.append(file)
    writes_any_view = not all(write.view for write in search.online_writes)
    for file in unparsed if search.builds_any_view or writes_any_view else ():
        search.parse(file, tree.text(file))

    def places(lines: Iterable[tuple[str, int]]) -> list[str]:
        return [place for file, line in lines if not tree.dismisses(place := f"{file}:{line}")]

    services = {name: places(sorted(lines)) for name, lines in sorted(search.services.items())}
    mentions = {name: places(line[1:] for line in sorted(lines)) for name, lines in search.mentions.items()}
    written = written_views(search.online_writes, search.view_names)
    return SearchResult(
        search.feature_lists(),
        {name: named_at for name, named_at in services.items() if named_at},
        mentions,
        tree.skipped,
        {view: writes for view, lines in written.items() if (writes := places(lines))},
    )


def _patterns(catalog: Catalog) -> tuple[str, str, str, str]:
    """Return the patterns by which to know the files that are worth a closer look.

    They match any such file; a view's name, or a part of it as in `f"orders_{days}d"`; the joint of a string
    that is built from parts; and anything else that may read a feature or a service.
    """

    def one_of(words: Iterable[str]) -> str:
        return f"(?:{'|'.join(sorted({re.escape(word) for word in words if word.strip('_')})) or GAP})"

    def stems(names: Iterable[str]) -> list[str]:
        return [name[: cut.start()] for name in names for cut in re.finditer(r"(?<=_)|(?<=\D)(?=\d)", name)]

    views, services = catalog.views, catalog.services
    endings = [view[cut.start() :] for view in views for cut in re.finditer("_", view)]
    variables = [variable.name for variable in catalog.view_variables.values()]
    service_variables = [variable.name for variable in catalog.service_variables.values()]
    columns = [column for view in views.values() for column in view.columns]
    start = rf"(?:\b|__|\\[nt]|%[0-9A-F]{{2}}|{re.escape(catalog.project)}_)"
    name = rf"{start}{one_of([*views, *stems(views), *endings, *variables])}(?:\b|__|$)"
    joint = "|".join(
        [
            r"(?:\}|%[sv]|\$\w)\w*(?::|__)[{$#%]",
            r"(?i:[+,.~&|]|sep *=|join\w*\() *[\"']:[\"']|[\"']:[\"']\.join|\+ *[\"']\w+:\w*[\"']",
        ]
    )
    reader = "|".join(
        [
            rf"{start}{one_of(views)}(?:@[^\s:]*)?(?::\S|__|\\:|%3[Aa]|\\u003)",
            rf"{start}{one_of([*services, *service_variables])}\b",
            rf"\b{one_of(stems(services))}(?:[{{$%#]|[\"'] *\+)",
            rf"(?:[\"'`)]|(?:\}}|%[sdv]|\$\w)\w*)(?::|__){one_of(columns)}\b",
            rf"{_BUILDER}.*(?:{joint})|(?:{joint}).*{_BUILDER}",
            _USES_FEAST,
            ONLINE_WRITE,
        ]
    )
    return f"{name}|{reader}", name, joint, reader


class _Search:
    """Collects what each file names."""

    def __init__(self, repo: Path, tree: Tree, catalog: Catalog) -> None:
        self._tree, self._catalog, self._modules = tree, catalog, Modules(repo, tree, catalog)
        variables = [*catalog.view_variables.values(), *catalog.service_variables.values()]
        self._definitions = {variable.file for variable in variables}
        tables = {f"{catalog.project}_{view}": view for view in catalog.views}
        self._spellings = tables | {view: view for view in catalog.views}
        self._service_names = catalog.services.keys()
        self._lists: list[FeatureList] = []
        self._parts: list[FeatureList] = []  # Named lists that their own file only joins into longer ones.
        self.view_names: set[tuple[str, int, str]] = set()  # The strings that are exactly a view's name.
        self.online_writes: list[OnlineWrite] = []
        self.builds_any_view = False
        """Whether some code builds `view:column` with both halves unknown."""
        self.services: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
        self.mentions: defaultdict[str, list[tuple[bool, str, int]]] = defaultdict(list)

    def note_mentions(self, file: str, text: str, is_code: bool) -> None:
        """Note the first line that names each view, by itself or in the name of its online table."""
        words = set() if file in self._definitions else set(re.findall(r"[\w-]+", text))
        words |= {part for word in words if "__" in word for part in word.split("__")}
        for word in words & self._spellings.keys():
            if mention := re.search(rf"{re.escape(word)}(?<![^\W_]{re.escape(word)})(?=__|[^\w-]|$)", text):
                line = text.count("\n", 0, mention.start()) + 1
                self.mentions[self._spellings[word]].append((not is_code, file, line))

    def parse(self, file: str, text: str) -> None:
        """Note the lists of features in a file of code, and the views and services that it names."""
        catalog, is_definitions = self._catalog, file in self._definitions
        strings = read_strings(file, text, self._modules.evaluator(file, is_definitions))
        items = [item for group in strings for item in group.items]
        self.online_writes += online_writes_in(file, text)
        is_about_features = bool(_ABOUT_FEATURES.search(text)) or any(view in text for view in catalog.views)
        for listed, is_part in _feature_lists(file, strings, catalog, is_about_features):
            if not is_part:
                self._lists.append(listed)
            elif listed.name and listed.is_list:
                self._parts.append(listed)
        builds_any_view = _builds_any_view(strings, text, is_about_features)
        self.builds_any_view |= builds_any_view
        is_python = file.endswith((".py", ".ipynb"))
        # An ordinary word, such as "users", turns up in data and settings that have nothing to do with Feast.
        may_mean_views = is_python or bool(_ABOUT_FEATURES.search(f"{file} {text}"))
        # Code may ask for the service that a model's file is named after.
        with_files = bool(_TAKES_STEM.search(text) and re.search(r"(?i)feature_?service", text))
        for item in () if is_definitions else items:
            names = (_WORD if builds_any_view and not is_python else _WHOLE_STRING).findall(item.strip())
            for name in catalog.views.keys() & names:
                if builds_any_view or may_mean_views or not name.isalpha():
                    self.view_names.add((file, item.line, name))
            for service in services_in(item, self._service_names, with_files):
                self.services[service].add((file, item.line))

    def feature_lists(self) -> list[FeatureList]:
        """Return every list of features, once all files are parsed."""
        lists = [*self._lists, *self._imported_parts()]
        # Code that builds references for whichever view it is given may be given any that is named.
        for file, line, view in sorted(self.view_names) if self.builds_any_view else ():
            references = (Reference(line, ref, is_exact=False) for ref in self._catalog.views[view].features)
            lists.append(FeatureList(file, tuple(references), is_list=False, is_exact=False))
        return [listed for listed in dict.fromkeys(lists) if listed.references]

    def _imported_parts(self) -> Iterator[FeatureList]:
        """Yield the parts of longer lists whose variables another module names, and so may use alone."""
        names = "|".join({re.escape(part.name) for part in self._parts})
        modules = [file for file in self._tree.files if file.endswith((".py", ".ipynb"))] if names else []
        for file, text, _ in self._tree.matching(modules, rf"\b(?:{names})\b"):
            words = set(re.findall(r"\w+", text))
            yield from (part for part in self._parts if part.file != file and part.name in words)


def _is_any_view(text: str) -> bool:
    """Return whether a string is like `f"{view}:{column}"`, and so could name any view."""
    return ":" in text and bool(_ANY_VIEW.search(with_gaps(text)))


def _builds_any_view(strings: Iterable[Strings], text: str, is_about_features: bool) -> bool:
    """Return whether a file joins two unknowns with a colon, where they may be a view and a column."""
    numbers = {item.line for group in strings for item in group.items if _is_any_view(item)}
    lines = [line for number, line in enumerate(text.split("\n"), 1) if number in numbers] if numbers else []
    return any(
        (re.search(_BUILDER, line) and is_about_features) or re.search(RETRIEVAL, text)
        for line in lines
        if not _ADDRESS.search(line)
    )


def _feature_lists(
    file: str, strings: list[Strings], catalog: Catalog, is_about_features: bool
) -> Iterator[tuple[FeatureList, bool]]:
    """Yield a file's lists of references, each with whether it is only an item or a part of a longer one."""
    # Strings are told apart by identity: two that are equal may stand in the lists of different models.
    named = [
        {
            id(item): refs
            for item in group.items
            if (refs := [*references_in(item, catalog, is_about_features)])
        }
        for group in strings
    ]
    lists_with: defaultdict[int, list[dict[int, list[Reference]]]] = defaultdict(list)
    for group, members in zip(strings, named, strict=True):
        for member in members if group.is_list else ():
            lists_with[member].append(members)
    for group, members in zip(strings, named, strict=True):
        if not members:
            continue
        all_references = tuple(reference for refs in members.values() for reference in refs)
        has_gap = any(item == GAP or _is_any_view(item) for item in group.items)
        is_exact = not has_gap and all(reference.is_exact for reference in all_references)
        holders = lists_with[min(members)]
        is_in_longer = not group.is_used and any(members.keys() < other.keys() for other in holders)
        is_part = is_in_longer if group.is_list else bool(holders)
        yield FeatureList(file, all_references, group.name, group.is_list, is_exact), is_part
