"""The edits that make room for a node at the end of an ONNX model."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any


def _inner_graphs(node: Any) -> Iterator[Any]:
    """The bodies of a loop or a branch, at any depth. They may use the outer graph's names."""
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from _with_inner_graphs(graph)


def _with_inner_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        yield from _inner_graphs(node)


def _named_values(graph: Any) -> Iterator[Any]:
    yield from (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    yield from (each.values for each in graph.sparse_initializer)


def names_in(graph: Any) -> set[str]:
    graphs = list(_with_inner_graphs(graph))
    in_nodes = {name for each in graphs for node in each.node for name in (*node.input, *node.output)}
    return in_nodes | {value.name for each in graphs for value in _named_values(each)}


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"raw_{name}"
    return name


def rename(graph: Any, new_names: Mapping[str, str]) -> None:
    for each in _with_inner_graphs(graph):
        for value in _named_values(each):
            value.name = new_names.get(value.name, value.name)
        for names in (names for node in each.node for names in (node.input, node.output)):
            names[:] = [new_names.get(name, name) for name in names]


def drop_unused(graph: Any) -> None:
    """The nodes and weights that no output needs, which ONNX Runtime would still load and run."""
    makers = {name: node for node in graph.node for name in node.output if name}
    needed, waiting = set(), [value.name for value in (*graph.input, *graph.output)]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            if node := makers.get(name):
                waiting += [*node.input, *node.output]
                waiting += [used for each in _inner_graphs(node) for used in names_in(each)]
    needed.discard("")
    for items in (graph.node, graph.initializer, graph.value_info):
        for at in reversed(range(len(items))):
            if needed.isdisjoint(getattr(items[at], "output", [items[at].name])):
                del items[at]
