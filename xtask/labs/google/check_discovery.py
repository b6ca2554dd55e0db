"""Checks HTTP exchanges against the Compute v1 discovery document.

Reads a JSON list of transcripts on standard input, each a list of exchanges with
`method`, `path`, `query`, `request`, `status` and `answer`. Prints one JSON report.
The document describes no error bodies, so only successful answers are checked.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import json
import re
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from googleapiclient.discovery_cache import get_static_doc

Json = dict[str, Any]
Problems = Iterator[str]

TYPES: dict[str, type] = {
    "array": list,
    "boolean": bool,
    "integer": int,
    "object": dict,
    "string": str,
}
FILTER_TERM = re.compile(r'([\w.]+) (=|!=|eq|ne) ("[^"]*"|[^ )]+)')


def methods_of(resource: Json) -> Iterator[Json]:
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from methods_of(inner)


def mask_paths(mask: str) -> Iterator[list[str]]:
    """`a,b(c,d/e)` gives a, b, b/c and b/d/e."""
    parents: list[list[str]] = [[]]
    last: list[str] = []
    for token in re.findall(r"[(),]|[^(),]+", mask):
        if token == "(":
            parents.append(last)
        elif token == ")":
            parents.pop()
        elif token != ",":
            last = parents[-1] + token.split("/")
            yield last


class Discovery:
    def __init__(self, document: Json) -> None:
        self.document = document
        self.routes = [
            (self.route_of(method), method) for method in methods_of(document)
        ]

    def route_of(self, method: Json) -> re.Pattern[str]:
        path = re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", method["path"])
        return re.compile(self.document["basePath"] + path)

    def find(self, exchange: Json) -> tuple[Json, dict[str, str]] | None:
        for route, method in self.routes:
            match = route.fullmatch(exchange["path"])
            if match and method["httpMethod"] == exchange["method"]:
                return method, match.groupdict()
        return None

    def resolve(self, schema: Json) -> Json:
        found: Json = self.document["schemas"].get(schema.get("$ref"), schema)
        return found

    def field(self, schema: Json, path: list[str]) -> Json | None:
        for name in path:
            schema = self.resolve(self.resolve(schema).get("items", schema))
            found = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if found is None:
                return None
            schema = found
        return schema

    def check(self, exchange: Json, method: Json, in_path: dict[str, str]) -> Problems:
        query = dict(parse_qsl(exchange["query"], keep_blank_values=True))
        decoded = {name: unquote(value) for name, value in in_path.items()}
        yield from self.check_parameters(method, decoded | query)

        response = method["response"]
        for path in mask_paths(query.get("fields", "")):
            if self.field(response, path) is None:
                yield f"the mask names an unknown field {'/'.join(path)}"
        for name, operator, value in FILTER_TERM.findall(query.get("filter", "")):
            field = self.field(response, ["items", *name.split(".")])
            if field is None:
                yield f"the filter names an unknown field {name}"
            elif operator in ("=", "!="):
                yield from self.check_value(field, value.strip('"'), f"filter.{name}")

        if "request" in method:
            yield from self.check_value(method["request"], exchange["request"], "body")
        elif exchange["request"] is not None:
            yield "the call takes no body"
        if exchange["status"] == 200:
            yield from self.check_value(response, exchange["answer"], "answer")

    def check_parameters(self, method: Json, given: dict[str, str]) -> Problems:
        known = self.document["parameters"] | method["parameters"]
        for name, schema in known.items():
            if schema.get("required") and name not in given:
                yield f"the parameter {name} is required"
        for name, value in given.items():
            if name not in known:
                yield f"unknown parameter {name}"
                continue
            schema = known[name]
            by_type = {"boolean": "true|false", "integer": r"\d+"}.get(schema["type"])
            by_enum = "|".join(schema.get("enum", []))
            pattern = schema.get("pattern") or by_type or by_enum or ".*"
            if not re.fullmatch(pattern, value):
                yield f"the parameter {name} cannot be {value!r}"

    def check_value(self, schema: Json, value: Any, where: str) -> Problems:
        schema = self.resolve(schema)
        if type(value) is not TYPES.get(schema["type"], type(value)):
            yield f"{where} is not of type {schema['type']}"
        elif isinstance(value, dict):
            for name, item in value.items():
                others = schema.get("additionalProperties")
                inner = schema.get("properties", {}).get(name, others)
                if inner is None:
                    yield f"unknown field {where}.{name}"
                else:
                    yield from self.check_value(inner, item, f"{where}.{name}")
        elif isinstance(value, list):
            for item in value:
                yield from self.check_value(schema["items"], item, f"{where}[]")
        elif isinstance(value, str):
            is_number = schema.get("format") in ("int64", "uint64")
            fixed = [schema["default"]] if where.endswith(".kind") else [value]
            if value not in schema.get("enum", fixed) or (
                is_number and not value.isdigit()
            ):
                yield f"{where} cannot be {value!r}"

    def report_on(self, transcript: list[Json]) -> Json:
        methods: set[str] = set()
        problems: set[str] = set()
        for exchange in transcript:
            found = self.find(exchange)
            if found is None:
                problems.add(f"no such call: {exchange['method']} {exchange['path']}")
                continue
            name = found[0]["id"].removeprefix("compute.")
            methods.add(name)
            problems.update(f"{name}: {text}" for text in self.check(exchange, *found))
        return {"methods": sorted(methods), "problems": sorted(problems)}


def main() -> None:
    document = json.loads(get_static_doc("compute", "v1"))
    discovery = Discovery(document)
    report = {
        "revision": document["revision"],
        "statuses": document["schemas"]["Instance"]["properties"]["status"]["enum"],
        "transcripts": [discovery.report_on(each) for each in json.load(sys.stdin)],
    }
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
