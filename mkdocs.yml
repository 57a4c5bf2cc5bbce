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
      - Your first cloud: getting-started/first-cloud.md
      - Diagnosing a cloud: getting-started/diagnostics.md
      - Making room: getting-started/making-room.md
      - Trying a policy first: getting-started/simulating.md
      - Testing your own code: getting-started/testing.md
  - Operating:
      - Deployment: operating/deployment.md
      - libvirt hosts: operating/libvirt.md
      - Pinned CPUs and custom resources: operating/numa.md
      - Bare metal: operating/bare-metal.md
      - Monitoring: operating/monitoring.md
      - Stopping and shelving servers: operating/servers.md
      - Moving servers: operating/moves.md
      - Quotas: operating/quotas.md
      - Upgrades: operating/upgrades.md
      - Backups: operating/backups.md
      - Reliability: operating/reliability.md
  - Beside Nova:
      - The shadow: beside-nova/shadow.md
      - Switching: beside-nova/switching.md
      - Differences from Nova: beside-nova/differences.md
      - The bridge: beside-nova/bridge.md
      - Copying Placement: beside-nova/copying.md
      - Keystone: beside-nova/keystone.md
  - Reference:
      - Commands: reference/commands.md
      - Configuration: reference/configuration.md
      - Compatibility: reference/compatibility.md
      - Scheduling: reference/scheduling.md
      - Diagnostics: reference/diagnostics.md
      - Planning moves: reference/plans.md
      - Fleet files: reference/fleet-files.md
      - REST APIs: reference/api.md
      - Lists: reference/lists.md
      - Placement API: reference/placement-api.md
      - Bare Metal API: reference/bare-metal-api.md
      - RPC: reference/rpc.md
      - RequestSpec: reference/request-spec.md
      - Writing a filter or weigher: reference/plugins.md
      - Writing a driver: reference/drivers.md
  - Internals:
      - Architecture: internals/architecture.md
      - Specifications: internals/specifications.md
      - Performance: internals/performance.md
      - Testing under faults: internals/fault-testing.md
