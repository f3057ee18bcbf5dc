"""What a model prints as, in a terminal and in a notebook."""

from collections.abc import Iterator, Mapping
from html import escape

from ._calling import Caller, type_text
from ._tenrace import Signature


def _rows(signature: Signature) -> Iterator[tuple[str, str, str]]:
    for side, specs in (("input", signature.inputs), ("output", signature.outputs)):
        for name, spec in specs.items():
            yield side, name, type_text(spec)


def text(path: str, signatures: Mapping[str, Signature], caller: Caller) -> str:
    lines = [f"<tenrace.Model {path}>", *(f"  {function}" for function in caller.functions)]
    for name, signature in signatures.items():
        lines += [f"  signature {name!r}", *(f"    {side:7}{key}: {ty}" for side, key, ty in _rows(signature))]
    return "\n".join(lines)


def html(path: str, signatures: Mapping[str, Signature], caller: Caller) -> str:
    def row(tag: str, *cells: str) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    calls = "".join(f"<br><code>{escape(str(function))}</code>" for function in caller.functions)
    rows = "".join(row("td", name, *cells) for name, signature in signatures.items() for cells in _rows(signature))
    return f"<p><b>tenrace.Model</b> {escape(path)}{calls}</p><table>{row('th', 'signature', '', 'name', 'type')}{rows}</table>"
