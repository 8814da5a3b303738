"""Pages that MkDocs generates: the API from the package's stub, and one for each notebook from its saved outputs."""

import ast
import inspect
import json
import re
from collections import defaultdict
from html import escape
from pathlib import Path

from mkdocs.structure.files import File

import ccttools

ROOT = Path(__file__).parents[1]
API_MARKER = "<!-- Each name in ccttools/__init__.pyi is listed here by docs/hooks.py. -->"
SECTIONS = {
    "Ratings": ("data",),
    "Models": ("api",),
    "Results": ("posterior", "checks", "classical"),
    "Studies": ("studies",),
    "Components": ("graph", "components"),
    "Errors": ("utils",),
}
SECTION_OF_NAME = {"Fit": "Results", "load": "Results"}
OPTIONS = {
    "Ratings": {"inherited_members": True, "merge_init_into_class": False, "show_if_no_docstring": True},
    "Model": {"inherited_members": True},
    "Fit": {"inherited_members": True},
}
BASE_CLASSES = ("Component", "RaterEffect", "Response", "Thresholds", "Truth")


def list_public_names():
    """Return the module and name of each public name in the package's stub."""
    stub = ast.parse((ROOT / "ccttools" / "__init__.pyi").read_text(encoding="utf-8"))
    return [(node.module, name.name) for node in stub.body if isinstance(node, ast.ImportFrom) for name in node.names]


def render_api_entry(module, name):
    options, settings = OPTIONS.get(name, {}), ""
    value = getattr(ccttools, name)
    if isinstance(value, type) and issubclass(value, ccttools.Component) and name not in BASE_CLASSES:
        # A component becomes a dataclass as it is defined, so its signature cannot be read from the source.
        signature = inspect.signature(value)
        unannotated = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        call = str(signature.replace(parameters=unannotated, return_annotation=signature.empty)).replace(
            "<factory>", "{}"
        )
        options, settings = {"members": False, "show_bases": False}, f"\n\n`{name}{call}`"
    return f"::: ccttools.{module}.{name}\n    options: {json.dumps(options)}{settings}"


def render_api_page():
    section_of = {package: title for title, packages in SECTIONS.items() for package in packages}
    entries = defaultdict(list, {title: [] for title in SECTIONS})
    for module, name in list_public_names():
        package = module.partition(".")[0]
        entries[SECTION_OF_NAME.get(name) or section_of.get(package, package.capitalize())].append(
            render_api_entry(module, name)
        )
    return "\n\n".join(part for title, section_entries in entries.items() for part in (f"## {title}", *section_entries))


def render_output(output):
    data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
    if "image/png" in data:
        html = f'<img alt="The plot that this code draws" src="data:image/png;base64,{data["image/png"].strip()}">'
    elif "text/html" in data:
        html = re.sub(r'<style.*?</style>| border="1" class="dataframe"', "", data["text/html"], flags=re.DOTALL)
    else:
        html = f"<pre>{escape(data.get('text/plain') or ''.join(output['text']))}</pre>"
    return f'<div class="output">{html}</div>'


def render_notebook(path):
    parts = []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code":
            parts += [f"```python\n{source}\n```", *map(render_output, cell["outputs"])]
        else:
            parts.append(source.replace("](../docs/", "](../"))
    return "\n\n".join([*parts, f"This page is the notebook `examples/{path.name}`."])


def on_files(files, config):
    for path in sorted(ROOT.glob("examples/*.ipynb")):
        files.append(File.generated(config, f"examples/{path.stem}.md", content=render_notebook(path)))
    return files


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\(\.\./examples/([\w-]+)\.ipynb\)", r"](examples/\1.md)", markdown)
    return markdown.replace(API_MARKER, render_api_page()) if API_MARKER in markdown else markdown
