site_name: ccttools
site_description: Consensus scores, rater effects and their uncertainty from ratings
use_directory_urls: false # so that site/index.html opens without a server
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: material
  font: false # fonts would come from another host
  features: [navigation.sections, navigation.footer, content.code.copy]
extra:
  generator: false
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false } # components become dataclasses at run time
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial:
      - From a file to a report: start.md
      - From a file to a decision:
          - ward.md
          - essay-exam.md
          - language-models.md
      - Worked examples:
          - The paper's analysis: examples/paper.md
          - The lecture's analysis: examples/lecture.md
          - A model step by step: examples/step-by-step.md
          - Monitoring patients: examples/monitoring.md
          - Two cultures: examples/two-cultures.md
          - A new component: examples/new-component.md
          - A new response, and an outcome: examples/response-and-outcome.md
  - How-to guides:
      - data.md
      - results.md
      - raters.md
      - checking.md
      - plots-and-report.md
      - monitoring.md
      - anchors.md
      - consensus.md
      - planning.md
      - For methods research:
          - models.md
          - fitting.md
          - comparing.md
          - structure.md
          - outcomes.md
          - components.md
          - studies.md
          - calibration.md
  - Explanation:
      - rater-model.md
      - limits.md
      - consensus-models.md
      - estimation.md
      - architecture.md
      - Evidence:
          - validation.md
          - further-validation.md
          - reproduction.md
          - speed.md
  - Reference:
      - glossary.md
      - input.md
      - model-reference.md
      - sampling.md
      - tables.md
      - judges.md
      - checks.md
      - classical.md
      - study-reference.md
      - component-reference.md
      - command-line.md
      - coming-from.md
      - file-format.md
      - api.md
