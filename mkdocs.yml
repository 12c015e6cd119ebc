# The manual as a site. `mkdocs build` writes it to build/site, and `mkdocs serve` previews it.
site_name: einloom
site_description: Fast tensor contractions and ONNX models on CPUs
site_dir: build/site
strict: true
# Links end in .html, so the site also works straight from a folder.
use_directory_urls: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The system's fonts, so that a page asks nothing of another host.
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - admonition
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [client/python, od]
          options:
            # The sources are parsed and never imported, so the site needs no build of einloom.
            allow_inspection: false
            docstring_style: google
            docstring_section_style: list
            extensions: [client/python/reference_extension.py]
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

watch: [client/python/einloom, od/air]

nav:
  - Start here:
      - Overview: index.md
      - Contract tensors: start/contract.md
      - Ship a model: start/model.md
      - Build a compiler: start/compiler.md
      - Run the daemon: start/daemon.md
  - How to:
      - Install: how-to/install.md
      - Use einloom from Python: how-to/python.md
      - Gradients and semirings: how-to/gradients.md
      - PyTorch and JAX: how-to/frameworks.md
      - Contract on many machines: how-to/distributed.md
      - Use einloom from C++: how-to/cpp.md
      - Compile ahead of time: how-to/compiling.md
      - Rewrite Einsum nodes: how-to/rewriting.md
      - Convert to half precision: how-to/half-precision.md
      - Write a kernel with Value: how-to/value-tutorial.md
      - Build with a domain: how-to/domain-builds.md
      - Deploy the daemon: how-to/deployment.md
      - Write a gRPC client: how-to/grpc-clients.md
      - Call with grpcurl: how-to/grpcurl.md
  - Reference:
      - Python package: reference/python.md
      - Command line: reference/cli.md
      - Contractions:
          - Expressions: reference/expressions.md
          - Planning: reference/planning.md
      - Models:
          - Models: reference/models.md
          - ONNX files: reference/onnx-files.md
          - ONNX's operators: reference/onnx-operators.md
          - ONNX Runtime's operators: reference/microsoft-operators.md
          - Ranges: reference/ranges.md
      - Compilers:
          - Operator descriptions: reference/operator-descriptions.md
          - The air package: reference/air.md
          - Rules and bodies: reference/rules-and-bodies.md
          - Bodies on whole arrays: reference/array-bodies.md
          - Generated code: reference/generated-code.md
          - Value library: reference/value.md
      - The daemon:
          - Service: reference/service.md
          - Operations: reference/operations.md
          - Security: reference/security.md
      - Store: reference/store.md
      - Limits: reference/limits.md
      - Performance: reference/performance.md
  - Internals:
      - Architecture: internals/architecture.md
      - The path search: internals/path-search.md
      - Execution: internals/execution.md
      - How the work scales: internals/scaling.md
      - The model compiler: internals/model-compiler.md
      - ONNX's layers: internals/onnx-layers.md
      - Range analysis: internals/range-analysis.md
      - Code generation: internals/code-generation.md
      - The service: internals/service.md
      - Store format: internals/store-format.md
      - Development: internals/development.md
      - Testing the daemon: internals/daemon-tests.md
      - Benchmarks: internals/benchmarks.md
      - Packaging: internals/packaging.md
