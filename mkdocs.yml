site_name: kilonova
site_description: OpenStack's scheduling plane, rebuilt as async Python services

theme:
  name: material
  font: false  # the system's fonts, so that none is fetched from Google
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - sane_lists
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

nav:
  - Overview: index.md
  - Getting started:
      - getting-started/diagnostics.md
  - Operating:
      - operating/deployment.md
      - operating/libvirt.md
      - operating/bare-metal.md
      - operating/monitoring.md
      - operating/moves.md
      - operating/upgrades.md
      - operating/reliability.md
  - Beside Nova:
      - beside-nova/switching.md
      - beside-nova/bridge.md
      - beside-nova/copying.md
      - beside-nova/keystone.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/fleet-files.md
      - reference/scheduling.md
      - reference/api.md
      - reference/placement-api.md
      - reference/rpc.md
      - reference/request-spec.md
      - reference/drivers.md
  - Internals:
      - internals/architecture.md
      - internals/performance.md
