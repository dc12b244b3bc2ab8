"""Reads YAML as people mean it.

`1e-4` is a number, `no` and `010` are the text that they look like, and a key that is given twice
is an error.
"""

import re
from typing import Any, ClassVar

import yaml

from ssl_lib.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000  # with aliases expanded
MAX_DEPTH = 20

# YAML 1.2's core schema, where PyYAML has 1.1. But a number that could be a name, such as 010,
# 2024_05 or 1.10, stays as written until its setting's type decides.
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,30}",
    "float": r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)[eE][-+]?[0-9]+",
    "merge": r"<<",
}


class Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({p})$")) for tag, p in SCALARS.items()]
    }


def read_yaml(content: bytes | str) -> Any:
    if len(content) > MAX_BYTES:
        raise InputError(f"This is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        loader = Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        check_nodes(root)
        return loader.construct_document(root)
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"This is not UTF-8 text (position {error.position}); save it as such."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"This is not valid YAML{line}: {error.problem}.{hint}") from None
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError):  # how PyYAML answers `!!int x` and the like
        raise InputError("This is not valid YAML: a value does not suit its !!tag.") from None
    except RecursionError:
        raise InputError(f"This is nested more than {MAX_DEPTH} deep.") from None


def check_nodes(root: yaml.Node) -> None:
    pending, count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            check_keys([key for key, _ in node.value])
            children = [value for _, value in node.value]
        count += len(children)
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(f"This has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        pending += [(child, depth + 1) for child in children]


def check_keys(keys: list[yaml.Node]) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"A key in line {line} is not a name.")
        if key.value in lines:
            raise InputError(f"{key.value} is given twice, in lines {lines[key.value]} and {line}.")
        lines[key.value] = line
