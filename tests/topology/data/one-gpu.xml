<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- An invented machine: one GPU. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="8">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="Bridge" gp_index="7" bridge_type="0-1" depth="0" bridge_pci="0000:[00-01]">
        <object type="Bridge" gp_index="6" bridge_type="1-1" depth="1" bridge_pci="0000:[01-01]" pci_busid="0000:00:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="4" pci_busid="0000:01:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="5" name="rsmi0" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
      </object>
    </object>
  </object>
</topology>
