- hosts: localhost
  gather_facts: false
  vars:
    web: &web
      name: web
      image: cirros
      flavor: tiny
      key_name: deploy
      availability_zone: east
      auto_ip: false
      meta: {role: web}
  tasks:
    - openstack.cloud.compute_flavor: {name: tiny, vcpus: 1, ram: 512, disk: 1}
    - openstack.cloud.keypair: {name: deploy, public_key: "{{ public_key }}"}
    - openstack.cloud.host_aggregate: {name: rack, availability_zone: east, hosts: [host00001]}
    - openstack.cloud.server: *web
    - openstack.cloud.server: *web
      register: again
      failed_when: again is changed or again.server is undefined
    - openstack.cloud.server_action: {name: web, action: stop}
    - openstack.cloud.server_info: {name: web}
      register: found
    - ansible.builtin.copy: {content: "{{ found.servers | to_json }}", dest: "{{ report }}"}
    - openstack.cloud.server: {name: web, state: absent}
