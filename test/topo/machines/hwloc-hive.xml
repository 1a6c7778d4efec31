<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- A made-up host: four MI210 in a ring of xGMI, a NIC of two ports, and a management port. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x1" complete_cpuset="0x1" allowed_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" allowed_nodeset="0x1" gp_index="1">
    <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
    <object type="Bridge" gp_index="4" bridge_type="0-1" depth="0" bridge_pci="0000:[00-3f]">
      <object type="Bridge" gp_index="10" bridge_type="1-1" depth="1" bridge_pci="0000:[10-14]" pci_busid="0000:00:01.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
        <object type="Bridge" gp_index="11" bridge_type="1-1" depth="2" bridge_pci="0000:[11-14]" pci_busid="0000:10:00.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="Bridge" gp_index="12" bridge_type="1-1" depth="3" bridge_pci="0000:[12-12]" pci_busid="0000:11:00.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
            <object type="PCIDev" gp_index="20" pci_busid="0000:12:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="OSDev" gp_index="101" name="rsmi1" osdev_type="1"/>
            </object>
          </object>
          <object type="Bridge" gp_index="13" bridge_type="1-1" depth="3" bridge_pci="0000:[13-13]" pci_busid="0000:11:01.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
            <object type="PCIDev" gp_index="21" pci_busid="0000:13:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="OSDev" gp_index="100" name="rsmi0" osdev_type="1"/>
            </object>
          </object>
          <object type="Bridge" gp_index="14" bridge_type="1-1" depth="3" bridge_pci="0000:[14-14]" pci_busid="0000:11:02.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
            <object type="PCIDev" gp_index="30" pci_busid="0000:14:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="OSDev" gp_index="110" name="mlx5_0" osdev_type="3">
                <info name="NodeGUID" value="0000:0000:0000:0001"/>
                <info name="Port1State" value="4"/>
              </object>
            </object>
            <object type="PCIDev" gp_index="31" pci_busid="0000:14:00.1" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="OSDev" gp_index="111" name="mlx5_1" osdev_type="3">
                <info name="NodeGUID" value="0000:0000:0000:0002"/>
                <info name="Port1State" value="4"/>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Bridge" gp_index="15" bridge_type="1-1" depth="1" bridge_pci="0000:[22-22]" pci_busid="0000:00:02.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="31.507692">
        <object type="PCIDev" gp_index="22" pci_busid="0000:22:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="OSDev" gp_index="102" name="rsmi2" osdev_type="1"/>
        </object>
      </object>
      <object type="Bridge" gp_index="16" bridge_type="1-1" depth="1" bridge_pci="0000:[23-23]" pci_busid="0000:00:03.0" pci_type="0604 [1000:c010] [0000:0000] 00" pci_link_speed="15.753846">
        <object type="PCIDev" gp_index="23" pci_busid="0000:23:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="OSDev" gp_index="103" name="rsmi3" osdev_type="1"/>
        </object>
      </object>
      <object type="PCIDev" gp_index="40" pci_busid="0000:00:1f.0" pci_type="0200 [8086:1533] [0000:0000] 00" pci_link_speed="0.250000">
        <object type="OSDev" gp_index="120" name="eno1" osdev_type="2"/>
      </object>
    </object>
  </object>
  <distances2 type="OSDev" nbobjs="4" kind="5" name="XGMIHops" indexing="gp">
    <indexes length="16">100 101 102 103 </indexes>
    <u64values length="32">0 1 2 1 1 0 1 2 2 1 0 1 1 2 1 0 </u64values>
  </distances2>
</topology>
