all:
  vars: &base {a: 0o7, b: 1:30, c: -1_0.5e+3, d: !unsafe "{{ x }}", e: !!int "0x1f", f: ~}
  children:
    kube_node:
      hosts:
        w[1:2]:22:
          <<: [*base]
          text: |
            line
      vars: {ansible_group_priority: 2}
