site_name: brmx
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - formulas.md
  - terms.md
  - nonlinear.md
  - families.md
  - priors.md
  - sampling.md
  - prediction.md
  - comparing.md
  - questions.md
  - plots.md
  - saving.md
  - migrating.md
  - rstanarm.md
  - custom-families.md
  - adding-a-term.md
  - architecture.md
  - performance.md
  - limits.md
  - api.md
  - reference.md
