site_name: exactfl
site_description: Robust mean estimators, computed exactly, with a checked proof
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
nav:
  - index.md
  - Using it:
      - guide.md
      - audit.md
      - constraints.md
      - any-size.md
      - checkpoints.md
      - accuracy.md
      - heuristics.md
      - theory.md
      - cli.md
      - integrations.md
  - Examples:
      - examples/verify-your-heuristic.md
      - examples/choose-a-norm.md
      - examples/portfolios.md
      - examples/robust-aggregation.md
  - How it works:
      - method.md
      - code.md
      - certificate.md
      - guarantees.md
      - performance.md
      - paper.md
      - paper-claims.md
  - Reference:
      - api.md
      - data/README.md
