# Zensical reads this file when docs/build.py runs it.
site_name: bayesest
site_description: Maximum likelihood, MAP and Bayes estimates side by side
docs_dir: build/manual
use_directory_urls: false  # So that the pages also open from a folder, with no server.

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # Types are in the signatures, and options pass through **.
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            members: false
            filters: ["!^_", "!^announced$"]

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - recipes.md
      - translations.md
  - Guide:
      - Estimators: estimators.md
      - Families: families.md
      - Fits: fits.md
      - observation.md
      - Priors: priors.md
      - regression.md
      - group-effects.md
      - classification.md
      - studies.md
      - Command line: command-line.md
  - Reference:
      - reference/models.md
      - reference/results.md
      - reference/tools.md
      - limits.md
      - Saved format: saved-format.md
  - About:
      - accuracy.md
      - performance.md
      - architecture.md
      - CHANGELOG.md
