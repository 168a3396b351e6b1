"""The manual as a site: `make site`. The pages are the repository's Markdown, where GitHub shows them too."""

import functools
import os
import re
import shutil
import tempfile
from logging import getLogger
from pathlib import Path

from docutils import nodes
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from pygments.lexers.special import TextLexer
from sphinx.util import logging

import bayes_ppl
from bayes_ppl.report.page import mathml

project = html_title = "bayes_ppl"
release = bayes_ppl.__version__
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*",
    "*/README.md",
    "models/*/README.md",
    "benchmarks/*/README.md",
]
exclude_patterns = [".*"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
nb_execution_mode = "force"
nb_execution_in_temp = nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "remove"
# The theme's highlighter turns on every library's progress messages.
getLogger("traitlets").setLevel("WARNING")
if os.name == "posix":
    # The tutorial's kernel listens on private socket files, not on unencrypted TCP ports.
    _sockets = tempfile.TemporaryDirectory()
    NotebookClient.kernel_manager_class = functools.partial(
        AsyncKernelManager, transport="ipc", ip=f"{_sockets.name}/kernel"
    )

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"
# Summaries are fetched, which a page opened from a file may not do.
html_show_search_summary = False
html_show_copyright = html_copy_source = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def typeset(translator, node):
    """Write maths as MathML, as reports do, so that the site fetches nothing."""
    latex = node.astext().replace(r"\begin{aligned}", r"\begin{array}{rlrl}")
    latex = latex.replace(r"\begin{gathered}", r"\begin{array}{c}")
    markup = str(mathml(re.sub(r"\\end\{(aligned|gathered)\}", r"\\end{array}", latex)))
    if re.search(r"\\[a-zA-Z]|>&amp;<", markup):
        logging.getLogger(__name__).warning("cannot typeset %s", node.astext(), location=node)
    inline = markup.replace('display="block"', 'display="inline"', 1)
    translator.body.append(inline if isinstance(node, nodes.math) else f'<div class="maths">{markup}</div>')
    raise nodes.SkipNode


def add_contents(app, name, source):
    """The sidebar follows the README's list of pages, and the catalogue's follows its models."""
    if name == root_doc:
        manual = source[0][source[0].index("\n## Manual") :]
        linked = re.findall(r"\]\((docs/[\w-]+)\.(?:md|ipynb)\)", manual)
        pages = [
            *dict.fromkeys(linked),
            "docs/api",
            "analyses/README",
            "benchmarks/README",
            "benchmarks/referee/README",
            "CHANGELOG",
        ]
    elif name == "docs/models":
        pages = ["../models/*/README"]
    else:
        return
    source[0] += "\n\n```{toctree}\n:hidden:\n:glob:\n\n" + "\n".join(pages) + "\n```\n"


def add_fields(app, what, name, subject, options, lines):
    """A model's fields are documented where they are declared."""
    if what == "class" and issubclass(subject, bayes_ppl.Model) and "Parameters" not in lines:
        lines += [""]
        for field, spec in getattr(subject, "specs", {}).items():
            lines.append(f":param {field}: " + re.sub(r"([*|`_\\])", r"\\\1", spec.help))


def name_fields(app, what, name, subject, options, signature, returns):
    """A model's ``__new__`` hides its fields."""
    if what == "class" and issubclass(subject, bayes_ppl.Model) and getattr(subject, "specs", None):
        fields = (
            name if spec.required else f"{name}={spec.default!r}" for name, spec in subject.specs.items()
        )
        return f"(*, {', '.join(fields)})", None
    return None


def skip_routing(app, what, name, subject, skip, options):
    """scikit-learn adds these methods to every estimator, with links into its own manual."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def add_index(app, error):
    """A web server looks for index.html."""
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_lexer("output", TextLexer)
    app.add_html_math_renderer("mathml", (typeset, None), (typeset, None))
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", add_fields, priority=400)
    app.connect("autodoc-process-signature", name_fields)
    app.connect("autodoc-skip-member", skip_routing)
    app.connect("build-finished", add_index)
