"""Slips of typing: those that YAML would read as something else in silence, and those that it cannot read."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

_COUNTING_KEY = re.compile(r"runs|trials|arrives|retires|half-life|.*-(steps|delay|window|after|per-day)")
_POINTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_CAUSES = {
    r"'\\t'": "YAML does not allow tabs here; indent with spaces",
    "'`'": "remove the ``` lines around the file, or put quotes around text that starts with `",
    "mapping values are not allowed": (
        "a colon is out of place; check the indentation, and put quotes around text that holds ': '"
    ),
    "could not find expected ':'": "this should be `key: value`, with a space after the colon",
    "expected <block end>": "this does not line up with the lines above; check the indentation and quotes",
    "another document": "`---` starts a second document; list every experiment under one `experiments`",
    "cannot start any token|undefined alias|constructor for the tag|unhashable key": (
        "put quotes around text that starts with a sign such as @, %, *, ! or {"
    ),
}


def syntax_fault(error: MarkedYAMLError) -> tuple[int, str]:
    """The line, counted from 1, and the cause."""
    problem = str(error.problem or error.context)[:200]
    marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark] or [1]
    # A missing colon, quote or bracket is noticed only on a later line.
    unfinished = re.search("simple key|quoted scalar|flow", str(error.context))
    line = marks[0] if unfinished else marks[-1]
    # Text pasted from a web page holds these, and YAML takes them for letters.
    for number, text in enumerate(str(getattr(error.problem_mark, "buffer", "")).splitlines()[:line], 1):
        if re.match(r"[ -]*([\w-]+:)?\xa0", text):
            return number, "this line has a non-breaking space; type an ordinary one in its place"
    if duplicate := re.match(r'found duplicate key "(.*?)"', problem):
        return line, f"the key {duplicate[1]!r} is given twice"
    for sign, cause in _CAUSES.items():
        if re.search(sign, problem):
            return line, cause
    unclosed = "; check the quotes and brackets that open on this line" if unfinished else ""
    return line, f"not valid YAML: {problem}{unclosed}"


def silent_slip(mapping: MappingNode) -> tuple[Node, str] | None:
    """A key of this mapping whose entry is unlikely to be read as it was meant, and why."""
    pairs = [(key, value) for key, value in mapping.value if isinstance(key, ScalarNode)]
    is_schedule = any(key.value == "0" for key, _ in pairs)
    for key, value in pairs:
        name = key.value.lower().replace("_", "-")
        count = key if is_schedule else value if _COUNTING_KEY.fullmatch(name) else None
        if isinstance(count, ScalarNode) and _POINTED_THOUSANDS.fullmatch(count.value):
            return key, f"{count.value} is ambiguous as a count; write thousands with no separator"
        if name in ("id", "name", "value") and isinstance(value, ScalarNode) and not value.style:
            end = (value if value.value else key).end_mark
            if re.match(r" +#\d" if value.value else r" *: +#\w", end.buffer[end.pointer : end.pointer + 80]):
                return key, f"{name}: # starts a comment, so put quotes around text that holds one"
    return None
