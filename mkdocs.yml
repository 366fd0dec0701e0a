site_name: pucvx
site_description: Certified convex positive-unlabeled learning under prior shift and asymmetric costs
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
nav:
  - index.md
  - Modeling: [modeling.md, solvers.md, mathematics.md]
  - Classifying:
      - tutorial.md
      - estimators.md
      - tables.md
      - checks.md
      - priors.md
      - decisions.md
      - saving.md
  - Measurements: [results.md, speed.md]
  - Reference: [reference.md, changes.md, contributing.md]
hooks: [docs/mathml.py]
exclude_docs: |
  mathml.py
  __pycache__/
validation:
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
