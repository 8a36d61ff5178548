site_name: fastsgd
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Quick start: index.md
  - Fitting: fitting.md
  - Default penalty: penalty.md
  - Data: data.md
  - Moving from scikit-learn: scikit-learn.md
  - Paths: paths.md
  - Saving: saving.md
  - Large data: large-data.md
  - Any model: any-model.md
  - Which solver?: solvers.md
  - API reference: reference.md
  - Methods: methods.md
  - Experiments: experiments.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [docs/resolve_defaults.py]
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
