site_name: Sponge
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  # It would be loaded from another host.
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/researcher.md
      - guides/hospital.md
      - guides/operator.md
      - guides/auditor.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - python.md
      - reference/notes.md
      - reference/codes.md
      - reference/splits.md
      - reference/importing.md
      - reference/model.md
      - reference/terms.md
      - reference/privacy.md
      - reference/formats.md
      - reference/deployment.md
      - reference/benchmarks.md
      - reference/paper.md
  - glossary.md
  - architecture.md
  - development.md
