# `make docs` builds the manual. Pages have their paths in the repository: see scripts/manual.py.
site_name: boxsieve
site_dir: build/manual
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  unrecognized_links: warn
hooks: [scripts/manual.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [kernels, client]
          options:
            extensions: [scripts/manual.py]
            filters: ['!^_(?!_call__|_getitem__)']
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false } # A line may describe several.
nav:
  - README.md
  - Start:
      - docs/tutorial.md
      - docs/install.md
      - examples/README.md
  - Guides:
      - docs/models.md
      - docs/evaluating.md
      - docs/merging.md
      - docs/integrations.md
      - docs/embedding.md
      - docs/deploying.md
      - docs/other-languages.md
      - docs/open-inference.md
      - docs/load-testing.md
  - Reference:
      - docs/library.md
      - docs/operators.md
      - docs/cli.md
      - docs/client.md
      - docs/service.md
      - docs/operations.md
      - api.md
      - flags.md
      - docs/benchmarks.md
      - CHANGELOG.md
  - Design:
      - docs/contract.md
      - docs/architecture.md
      - docs/testing-cuda.md
      - CONTRIBUTING.md
