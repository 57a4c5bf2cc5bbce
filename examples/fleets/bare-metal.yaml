# One agent with twelve machines, each of which is claimed whole.
flavors:
  gold: {CUSTOM_GOLD: 1}
  gold-uefi:
    resources: {CUSTOM_GOLD: 1}
    extra_specs:
      trait:CUSTOM_UEFI: required
  silver: {CUSTOM_SILVER: 1}

hosts:
  - name: ironic
    hypervisor: {type: ironic, version: 1}
    nodes:
      - {name: "gold-{n}", count: 3, resource_class: gold, traits: [CUSTOM_UEFI]}
      - {name: "silver-{n}", count: 8, resource_class: silver}
      - name: taken
        resource_class: gold
        instances: [{flavor: gold}]
