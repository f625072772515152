# A Vagrant provider whose machines are the lab's nodes, set up as VirtualBox would leave them:
# a default route and a forwarded SSH port on the NAT interface, and the private network on the other.
require "fileutils"

class LabProvider < Vagrant.plugin("2", :provider)
  def initialize(machine)
    super
    @machine = machine
  end

  def action(name)
    return unless name == :up

    Vagrant::Action::Builder.build(->(_) { boot unless @machine.id })
  end

  def state
    Vagrant::MachineState.new(@machine.id ? :running : :not_created, "", "")
  end

  def ssh_info
    @machine.id && { host: "127.0.0.1", port: 2220 + @machine.id.to_i, username: "ops" }
  end

  private

  def boot
    node = (@machine.env.machine_names.index(@machine.name) + 1).to_s
    address = @machine.config.vm.networks.find { |kind, _| kind == :private_network }.last[:ip]
    network = "ip address add #{address}/24 dev vec0; ip address add 10.0.2.15/24 dev vec1; " \
              "ip link set vec1 up; ip route replace default via 10.0.2.2"
    system(ENV.fetch("LAB_NODES"), "ssh", node, "set -e; #{network}", exception: true)
    FileUtils.install(ENV.fetch("LAB_KEY"), @machine.data_dir.join("private_key"), mode: 0o600)
    @machine.id = node
  end
end

Class.new(Vagrant.plugin("2")) do
  name "lab"
  provider(:lab, box_optional: true) { LabProvider }
end
