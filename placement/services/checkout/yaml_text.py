"""Changes values in a YAML or JSON text, and leaves every other character as it is.

Loading and dumping a whole file would restyle it. So ruamel.yaml only says where each value stands and writes the new
ones, which are spliced in.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from placement.services.checkout import files, trees, yaml_style
from placement.services.checkout.errors import Cause, NotWritten


@dataclass
class _Node:
    event: Any
    start: int
    end: int
    # A map's children are its keys and values in turn.
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_map(self) -> bool:
        return isinstance(self.event, events.MappingStartEvent)

    @property
    def is_list(self) -> bool:
        return isinstance(self.event, events.SequenceStartEvent)

    @property
    def is_block(self) -> bool:
        return (self.is_map or self.is_list) and not self.event.flow_style

    @property
    def style(self) -> str:
        """A scalar's quote, or `|` or `>`. Blank for anything else."""
        return getattr(self.event, "style", None) or ""

    @property
    def entries(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))


def with_value(text: str, route: trees.Route, value: Any, name: str) -> str:
    """Returns the text with this value at the route, whose first step is the number of a document."""
    if "\r" in text and "\n" not in text:
        return with_value(text.replace("\r", "\n"), route, value, name).replace("\n", "\r")
    old = files.parse(text, name)
    new = trees.with_value(old, route, value)
    if old == new:
        return text
    try:
        edited = _Editor(text).edited(old, new)
        is_exact = files.parse(edited, name) == new
    except (YAMLError, NotWritten):
        is_exact = False
    if not is_exact:
        raise NotWritten(
            Cause.CANNOT_EDIT,
            f"{name} cannot be edited without changing other values in it, as when an anchor shares the value.",
        )
    return edited


def _roots(text: str) -> list[_Node]:
    open_nodes = [_Node(None, 0, 0)]
    # Kubernetes takes a tab between values, as in JSON or before a comment. ruamel.yaml does not.
    for event in YAML(typ="safe", pure=True).parse(text.replace("\t", " ")):
        parent = open_nodes[-1]
        if isinstance(event, events.CollectionEndEvent):
            # The parser ends a block where the next value begins, which is after the comments that belong to that.
            parent.end = parent.children[-1].end if parent.is_block else event.end_mark.index
            open_nodes.pop()
        elif isinstance(event, events.NodeEvent):
            node = _Node(event, event.start_mark.index, event.end_mark.index)
            if node.style in ("|", ">"):
                node.end = node.start + len(text[node.start : node.end].rstrip())
            elif node.start == node.end and parent.is_map and len(parent.children) % 2:
                node.start = node.end = text.find(":", parent.children[-1].end) + 1
            parent.children.append(node)
            if isinstance(event, events.CollectionStartEvent):
                open_nodes.append(node)
    return open_nodes[0].children


def _descendants(nodes: list[_Node]) -> Iterator[_Node]:
    for node in nodes:
        yield node
        yield from _descendants(node.children)


class _Editor:
    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        self.text = text
        self.roots = _roots(text)
        self.style = yaml_style.Style()
        self.splices: list[tuple[int, int, str]] = []

    def edited(self, old: list[Any], new: list[Any]) -> str:
        for index, document in enumerate(new):
            earlier = trees.at(old, (index,))
            if earlier == document:
                continue
            root = self.roots[index] if index < len(self.roots) else None
            self.style = self._style_of([root, *self.roots] if root else [])
            if root is None or root.start == root.end:
                end = len(self.text.rstrip())
                lines = self._lines(self.style.block(document), 0)
                self._splice(end, end, lines if end else lines.lstrip() + "\n")
            elif not self._edit_within(root, earlier, document):
                self._splice(root.start, root.end, self.style.block(document))
        pieces = []
        position = 0
        for start, end, replacement in sorted(self.splices, key=lambda splice: splice[:2]):
            pieces += [self.text[position:start], replacement]
            position = max(position, end)
        return "".join(pieces) + self.text[position:]

    def _style_of(self, roots: list[_Node]) -> yaml_style.Style:
        """Takes the indentation from the first nested map and the first list."""
        indents, offsets = [], []
        for node in _descendants(roots):
            for key, value in node.entries if node.is_map and node.is_block else ():
                if value.is_block and value.is_map:
                    indents.append(self._column(value.children[0].start) - self._column(key.start))
                elif value.is_block:
                    offsets.append(self._column(self._dash(value.children[0])) - self._column(key.start))
        indent = next(iter(indents), 2)
        return yaml_style.Style(indent, next(iter(offsets), indent))

    # Positions

    def _column(self, position: int) -> int:
        return position - self.text.rfind("\n", 0, position) - 1

    def _margin(self, position: int) -> str:
        """The white space that reaches this position's column."""
        return re.sub(r"\S", " ", self.text[position - self._column(position) : position])

    def _line_end(self, position: int) -> int:
        return position + len(re.split(r"[\r\n]", self.text[position:], maxsplit=1)[0])

    def _previous_line_end(self, position: int) -> int:
        line_start = position - self._column(position)
        return max(line_start - (2 if self.text.endswith("\r\n", 0, line_start) else 1), 0)

    def _dash(self, item: _Node) -> int:
        dashes = list(re.finditer(r"^ *(-)(?=\s)", self.text[: item.start + 1], re.MULTILINE))
        return dashes[-1].start(1) if dashes else item.start

    # Splices

    def _splice(self, start: int, end: int, replacement: str) -> None:
        self.splices.append((start, end, replacement.replace("\n", self.newline)))

    def _lines(self, block: str, column: int) -> str:
        """Returns the block as lines to put at the end of another."""
        return "".join("\n" + (" " * column + line if line else "") for line in block.split("\n"))

    def _insert_after(self, position: int, block: str, column: int) -> None:
        end = self._line_end(position)
        self._splice(end, end, self._lines(block, column))

    def _delete_lines(self, start: int, end: int) -> None:
        if start == self._column(start):
            line_end = self._line_end(end)
            self._splice(0, line_end + (2 if self.text.startswith("\r\n", line_end) else 1), "")
        else:
            self._splice(self._previous_line_end(start), self._line_end(end), "")

    # Edits

    def _edit_within(self, node: _Node, old: Any, new: Any) -> bool:
        """Edits the node where it stands, or returns False if it has to be replaced whole."""
        if old == new:
            return True
        is_same_kind = (node.is_map and isinstance(new, dict)) or (node.is_list and isinstance(new, list))
        if is_same_kind and node.children and new:
            if not node.is_block:
                self._edit_flow(node, old, new)
                return True
            return self._edit_map(node, old, new) if node.is_map else self._edit_list(node, old, new)
        is_one_line = isinstance(node.event, events.ScalarEvent) and node.style not in ("|", ">")
        if is_one_line and node.start < node.end and not isinstance(new, dict | list) and "\n" not in str(new):
            self._splice(node.start, node.end, yaml_style.inline(new, node.style))
            return True
        return False

    def _edit_map(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> bool:
        entries = node.entries
        column = self._column(entries[0][0].start)
        names = [getattr(key.event, "value", None) for key, _ in entries]
        kept = [index for index, name in enumerate(names) if name in new or name not in old]
        if not kept:
            return False
        follows_dash = bool(self.text[entries[0][0].start - column : entries[0][0].start].strip())
        if follows_dash and kept[0]:
            self._splice(entries[0][0].start, entries[kept[0]][0].start, "")
        for index, (name, (key, value)) in enumerate(zip(names, entries, strict=True)):
            if index not in kept and not (follows_dash and index < kept[0]):
                self._delete_lines(key.start, value.end)
            elif name in new and not self._edit_within(value, old.get(name), new[name]):
                self._replace_value(key, value, new[name])
        # A key that `<<` brings in is overridden by stating it.
        added = {name: new[name] for name in new if name not in names and (name not in old or old[name] != new[name])}
        if added:
            self._insert_after(node.end, self.style.block(added), column)
        return True

    def _replace_value(self, key: _Node, value: _Node, new: Any) -> None:
        """Replaces a block map's value, and keeps the comment on its key's line."""
        colon = self.text.index(":", key.end) + 1
        column = self._column(key.start)
        head, _, body = self.style.block({"k": new}).removeprefix("k:").partition("\n")
        if value.is_block or value.style in ("|", ">"):
            line_end = self._line_end(colon)
            comment = re.search(r"\s+#.*", self.text[colon:line_end])
            if value.style and head.startswith(" |"):
                first_line = re.compile(r"\n( *)\S").search(self.text, line_end, value.end)
                column = len(first_line[1]) - self.style.indent if first_line else column
            self._splice(colon, line_end, head + (comment[0] if comment else ""))
            self._splice(line_end, self._line_end(value.end), _shifted(body, column))
            return
        self._splice(colon, value.end, head)
        if body:
            self._insert_after(value.end, body, column)

    def _edit_list(self, node: _Node, old: list[Any], new: list[Any]) -> bool:
        origins = trees.predecessors(old, new)
        kept = [index for index in origins if index is not None]
        if not kept or kept != sorted(kept):
            return False
        first_dash = self._dash(node.children[0])
        column = self._column(first_dash)
        end = self._previous_line_end(first_dash)
        for item, index in zip(new, origins, strict=True):
            if index is None and end == 0:
                self._splice(0, 0, self._lines(self.style.block([item]), column)[1:] + "\n")
            elif index is None:
                self._insert_after(end, self.style.block([item]), column)
            else:
                child = node.children[index]
                end = child.end
                if not self._edit_within(child, old[index], item):
                    lines = self._lines(self.style.block([item]), column)
                    self._splice(self._dash(child), child.end, lines.lstrip())
        for index, child in enumerate(node.children):
            if index not in kept:
                self._delete_lines(self._dash(child), child.end)
        return True

    def _edit_flow(self, node: _Node, old: Any, new: Any) -> None:
        """Edits `{a: b}` or `[a, b]`, and so JSON."""
        first = node.children[0]
        on_own_lines = "\n" in self.text[node.start : first.start]
        is_json = self.roots[0].children != [] and self.roots[0].children[0].style == '"' and not self.roots[0].is_block
        margin = self._margin(first.start)

        def written(value: Any) -> str:
            if not is_json:
                return yaml_style.inline(value, first.style if node.is_list else "")
            indent = self._margin(self.roots[0].children[0].start) if on_own_lines else None
            return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", "\n" + margin)

        members: list[tuple[Any, int, _Node]]
        if node.is_map:
            names = [getattr(key.event, "value", None) for key, _ in node.entries]
            members = [(name, key.start, value) for name, (key, value) in zip(names, node.entries, strict=True)]
            kept = [name in new or name not in old for name in names]
            added = [f"{written(name)}: {written(new[name])}" for name in new if name not in old]
        else:
            members = [(index, child.start, child) for index, child in enumerate(node.children)]
            kept = [index < len(new) for index in range(len(old))]
            added = [written(item) for item in new[len(old) :]]
        if not any(kept):
            self._splice(node.start, node.end, written(new))
            return
        for index, (step, start, value) in enumerate(members):
            before, after = trees.at(old, (step,)), trees.at(new, (step,))
            if not kept[index] and any(kept[:index]):
                self._splice(members[index - 1][2].end, value.end, "")
            elif not kept[index]:
                self._splice(start, members[index + 1][1], "")
            elif not self._edit_within(value, before, after):
                self._splice(value.start, value.end, written(after))
        separator = ",\n" + margin if on_own_lines else ", "
        end = node.children[-1].end
        self._splice(end, end, "".join(separator + member for member in added))


def _shifted(body: str, column: int) -> str:
    """Returns the lines moved right by `column`, or left if it is negative, to put at the end of another line."""
    lines = [" " * column + line[max(-column, 0) :] if line else "" for line in body.split("\n")] if body else []
    return "".join("\n" + line for line in lines)
