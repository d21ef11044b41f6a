<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- An invented machine: 5 GPUs on one socket, and a 50 GB/s xGMI link for each pair. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="20">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="Bridge" gp_index="19" bridge_type="0-1" depth="0" bridge_pci="0000:[00-05]">
        <object type="Bridge" gp_index="6" bridge_type="1-1" depth="1" bridge_pci="0000:[01-01]" pci_busid="0000:00:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="4" pci_busid="0000:01:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="5" name="rsmi0" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="9" bridge_type="1-1" depth="1" bridge_pci="0000:[02-02]" pci_busid="0000:00:02.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="7" pci_busid="0000:02:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="8" name="rsmi1" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="12" bridge_type="1-1" depth="1" bridge_pci="0000:[03-03]" pci_busid="0000:00:03.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="10" pci_busid="0000:03:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="11" name="rsmi2" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="15" bridge_type="1-1" depth="1" bridge_pci="0000:[04-04]" pci_busid="0000:00:04.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="13" pci_busid="0000:04:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="14" name="rsmi3" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="18" bridge_type="1-1" depth="1" bridge_pci="0000:[05-05]" pci_busid="0000:00:05.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="16" pci_busid="0000:05:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="17" name="rsmi4" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
      </object>
    </object>
  </object>
  <distances2 type="OSDev" nbobjs="5" kind="9" name="XGMIBandwidth" indexing="gp">
    <indexes length="13">5 8 11 14 17 </indexes>
    <u64values length="32">1000000 50000 50000 50000 50000 </u64values>
    <u64values length="32">50000 1000000 50000 50000 50000 </u64values>
    <u64values length="32">50000 50000 1000000 50000 50000 </u64values>
    <u64values length="32">50000 50000 50000 1000000 50000 </u64values>
    <u64values length="32">50000 50000 50000 50000 1000000 </u64values>
  </distances2>
</topology>
