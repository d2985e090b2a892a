"""The settings with which Sphinx builds the manual's site. `ci/docs` runs it."""

import orboost

project = "orboost"
author = "The orboost developers"
release = orboost.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
smartquotes = False  # the docstrings quote Python's strings
default_role = "code"  # so that `name` is code in a docstring, as it is in Markdown
templates_path = ["site"]
exclude_patterns = ["site"]
autodoc_typehints = "none"  # the docstrings say what each argument takes
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"orboost {release}"
html_show_copyright = False
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
